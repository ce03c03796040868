#include "cli/convert_timed.h"

#include <fnmatch.h>
#include <string.h>

#include "load/source_history.h"
#include "load/source_live.h"
#include "profile/formats/gzip.h"
#include "profile/labels.h"

/* The longest string of Chrome's JavaScript, in which a viewer holds the whole file. */
#define LARGEST_VIEWED 536870888

enum { MOST_POINTS = 1 << 16 };

bool convert_keeps_times(const char *format)
{
    return strcmp(format, "firefox") == 0 || strcmp(format, "speedscope") == 0;
}

/* Whether a URL names the server or its CPU profile, and not another profile or a window. */
static bool asks_for_cpu(const char *typed)
{
    struct source_parts parts = source_split(typed, NULL);
    bool is_url = source_is_live(parts.name) && !source_is_process(parts.name);
    char *url = source_complete_url(parts.name, &(struct source_options){0});
    bool has_range = strstr(url, "seconds=") || strstr(url, "from=") || strstr(url, "to=");
    url[strcspn(url, "?")] = '\0';
    bool asks = !is_url || (!has_range && text_is_one_of(strrchr(url, '/') + 1,
                                                         (const char *[]){"profile", "cpu", NULL}));
    free(url);
    source_parts_free(&parts);
    return asks;
}

/* NULL if the source may have times. */
static const char *why_no_times(const struct reading *reading, struct source_list sources,
                                const char *sample_index)
{
    const char *name = reading->source.profile_name;
    if (sources.count > 1 || reading->bases.count + reading->diff_bases.count > 0)
        return "several sources have no common time axis";
    if ((name != NULL && !text_is_one_of(name, (const char *[]){"cpu", "profile", NULL})) ||
        (sample_index != NULL && !text_is_one_of(sample_index, (const char *[]){"cpu", "1", NULL})))
        return "only CPU time is kept with its times";
    if ((reading->source.seconds > 0 && source_is_live(sources.names[0])) ||
        !asks_for_cpu(sources.names[0]))
        return "only the history has them; name pid:N or HOST:PORT, with a range such as @-30s..";
    return NULL;
}

static struct profile *read_times(const char *typed, const struct source_options *options,
                                  struct sample_times *times, struct error *err)
{
    struct warnings warnings = {0};
    struct history_range asked;
    struct history *history = source_open_history(typed, options, &asked, &warnings, err);
    struct profile *profile =
        history != NULL ? history_timed_profile(history, asked, &times->samples, err) : NULL;
    if (profile != NULL) {
        times->range = history_fit_range(history, asked, true);
        if (times->range.from_ns != asked.from_ns || times->range.to_ns != asked.to_ns)
            warnings_add(&warnings,
                         "the range was widened to %s..%s, as older time is kept in steps",
                         range_time_text(times->range.from_ns).text,
                         range_time_text(times->range.to_ns).text);
        struct error why;
        if (!history_read_curves(history, times->range, MOST_POINTS, &times->curves, &why)) {
            warnings_add(&warnings, "the heap's curve is left out: %s", why.message);
            times->curves.count = 0;
        }
        sample_times_mark(times, profile);
        profile_keep_process(profile, source_only_pid(typed));
        source_name_profile(profile, options, &warnings);
        warnings_say(&warnings);
    }
    warnings_free(&warnings);
    history_close(history);
    return profile;
}

struct profile *convert_load_timed(struct reading *reading, const struct arguments *args,
                                   const char *sample_index, struct sample_times *times,
                                   int *status)
{
    *status = reading_prepare(reading, args);
    if (*status != STATUS_OK)
        return NULL;
    struct source_list all = {(const char *const *)args->operands, args->count};
    struct source_list sources = all;
    struct source_options options = reading->source;
    if (all.count > 1 && source_is_binary(all.names[0])) {
        options.binary = all.names[0];
        sources = (struct source_list){all.names + 1, all.count - 1};
    }
    struct error err;
    const char *why = why_no_times(reading, sources, sample_index);
    struct profile *profile = why ? NULL : read_times(sources.names[0], &options, times, &err);
    if (profile != NULL)
        return profile;
    /* A source that is wrong fails again here, with the message that other formats give. */
    profile = reading_load(reading, all);
    if (profile == NULL)
        *status = STATUS_BAD_INPUT;
    else
        say("the output has no times, only each stack's total: %s", why ? why : err.message);
    return profile;
}

bool convert_write_timed(const struct view *view, struct sample_times *times, const char *format,
                         const char *path, struct buffer *out, struct error *err)
{
    struct warnings warnings = {0};
    struct sample_tracks tracks;
    struct buffer plain = {0};
    bool is_packed = path != NULL && fnmatch("*.gz", path, FNM_CASEFOLD) == 0;
    struct buffer *text = is_packed ? &plain : out;
    bool is_written = true;
    sample_tracks_build(&tracks, view, times, &warnings);
    if (strcmp(format, "firefox") == 0)
        firefox_write(&tracks, text);
    else
        is_written = speedscope_write(&tracks, text, err);
    sample_tracks_free(&tracks);
    if (text->size > LARGEST_VIEWED)
        warnings_add(&warnings,
                     "the output is %s of JSON, and a browser is unlikely to open more than 512 "
                     "MiB; give a shorter range, such as SOURCE@-10m.., or a filter",
                     text_bytes((int64_t)text->size).text);
    if (is_written && is_packed)
        gzip_compress(plain.data, plain.size, out);
    buffer_free(&plain);
    warnings_say(&warnings);
    return is_written;
}
