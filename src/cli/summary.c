#include "cli/summary.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/reading.h"
#include "load/source_history.h"
#include "load/source_live.h"
#include "report/history/history_findings.h"
#include "tables/kinds.h"

enum { PLAIN_COLUMNS = 100, PLAIN_LINES = 40, WIDEST = 140, PROMPT_LINES = 2 };

#define CONTEXT_NS (600 * NS_PER_S)

struct summary_loader {
    struct source_list sources;
    struct source_options options;
    struct warnings *warnings;
    struct error *first_error;
    bool has_failed;
    int64_t duration_ns; /* The longest of the profiles so far. */
};

static bool holds(const char *folder, const char *name, const char *suffix)
{
    char *path = xasprintf("%s/%s%s", folder, name, suffix);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

/* Whether a URL leaves the profile open: it names a server, or its index. */
static bool is_server(const char *name)
{
    if (!source_is_live(name) || source_is_process(name))
        return false;
    char *heap = source_complete_url(name, &(struct source_options){.profile_name = "heap"});
    char *peak = source_complete_url(name, &(struct source_options){.profile_name = "peak"});
    bool is_open = strcmp(heap, peak) != 0;
    free(heap);
    free(peak);
    return is_open;
}

static char *route_on(const char *server, const char *route)
{
    char *usual = source_complete_url(server, &(struct source_options){0});
    char *url = source_sibling_url(usual, route);
    free(usual);
    return url;
}

static bool are_recordings(struct source_list sources)
{
    bool are_all = true;
    for (size_t i = 0; are_all && i < sources.count; i++) {
        struct source_parts parts = source_split(sources.names[i], NULL);
        are_all = file_is_folder(parts.name) || source_has_local_history(parts.name) ||
                  source_is_process(parts.name) || is_server(parts.name);
        source_parts_free(&parts);
    }
    return are_all;
}

/* Where one source has the profile `name`, or NULL if it cannot. Release with free(). */
static char *locate(const struct summary_loader *loading, const char *typed, const char *name,
                    const char *route)
{
    const struct profile_kind *kind = kind_find(name);
    struct source_parts parts = source_split(typed, NULL);
    bool has;
    if (reading_is_from_history(typed, &loading->options))
        has = !kind_is_inspected(kind);
    else if (file_is_folder(typed))
        has = holds(typed, name, ".pb.gz");
    else /* A running program would have to be watched for half a minute to give such a kind. */
        has = !(kind->flags & KIND_IS_ON_DEMAND);
    char *base = is_server(parts.name) ? route_on(parts.name, route) : xstrdup(parts.name);
    char *place = has ? xasprintf("%s%s", base, typed + strlen(parts.name)) : NULL;
    free(base);
    source_parts_free(&parts);
    return place;
}

/* Loads one profile of every source that can have it. `route` is its name on a server. */
static struct profile *load_named(struct summary_loader *loading, const char *name,
                                  const char *route, bool is_expected)
{
    VEC(char *) names = {0};
    for (size_t i = 0; i < loading->sources.count; i++) {
        char *place = locate(loading, loading->sources.names[i], name, route);
        if (place != NULL)
            VEC_PUSH(&names, place);
    }
    struct source_options options = loading->options;
    options.profile_name = name;
    options.seconds = strcmp(name, "cpu") == 0 ? options.seconds : 0;
    options.save_copy = false;
    struct error err;
    struct profile *profile = NULL;
    if (names.count > 0)
        profile = source_load((struct source_list){(const char *const *)names.items, names.count},
                              &options, loading->warnings, &err);
    if (profile == NULL && names.count > 0 && is_expected) {
        if (!loading->has_failed)
            *loading->first_error = err;
        loading->has_failed = true;
        warnings_add(loading->warnings, "%s", err.message);
    }
    if (profile != NULL)
        loading->duration_ns = MAX(loading->duration_ns, profile->duration_ns);
    VEC_EACH (each, &names)
        free(*each);
    VEC_FREE(&names);
    return profile;
}

static struct profile *load_profile(void *context, const char *name)
{
    struct summary_loader *loading = context;
    /* A history has a kind such as `wall` only if that was recorded. */
    if (reading_is_from_history(loading->sources.names[0], &loading->options))
        return load_named(loading, name, name, !(kind_find(name)->flags & KIND_IS_ON_DEMAND));
    /* A collector of an earlier release has no table of memory. */
    if (!is_server(loading->sources.names[0]))
        return load_named(loading, name, name, kind_find(name)->values != VALUES_LOOK);
    /* The server may be a Go program, which has some of these and knows CPU time as `profile`. */
    bool is_cpu = strcmp(name, "cpu") == 0;
    struct profile *profile = load_named(loading, name, name, false);
    return profile == NULL && is_cpu ? load_named(loading, name, "profile", true) : profile;
}

struct history *summary_open_history(const char *typed, const struct source_options *options,
                                     struct history_range *range, struct warnings *warnings,
                                     struct error *err)
{
    struct history *history = source_open_history(typed, options, range, warnings, err);
    if (history == NULL || !source_is_live(typed) || !reading_has_range(typed, options))
        return history;
    history_close(history);
    struct short_text from = range_time_text(MAX(range->from_ns - CONTEXT_NS, 0));
    struct short_text to = range_time_text(range->to_ns + CONTEXT_NS);
    struct source_options wider = *options;
    wider.range = (struct range_text){from.text, to.text};
    struct source_parts parts = source_split(typed, NULL);
    history = source_open_history(parts.name, &wider, &(struct history_range){0}, NULL, err);
    source_parts_free(&parts);
    return history;
}

/* A recording without one, or a server that is not Sonde's, is no fault here. */
static void add_history(struct findings *findings, const struct summary_loader *loading,
                        const struct findings_options *options)
{
    if (loading->sources.count > 1 ||
        (loading->duration_ns < HISTORY_FINDINGS_SHORTEST_NS && !options->is_range))
        return;
    const char *typed = loading->sources.names[0];
    struct history_range range;
    struct error err;
    struct history *history = summary_open_history(typed, &loading->options, &range, NULL, &err);
    char *source = summary_bare_source(typed);
    if (history != NULL && !history_findings_add(findings, history, range, source, options, &err))
        warnings_add_once(loading->warnings, "%s: no episodes: %s", source, err.message);
    free(source);
    history_close(history);
}

static bool load_recording(struct findings *findings, struct summary_loader *loading,
                           const struct findings_options *options)
{
    struct warnings *once = loading->warnings;
    struct warnings of_each = {0};
    loading->warnings = &of_each;
    bool is_loaded = findings_of_recording(findings, load_profile, loading, options);
    for (size_t i = 0; is_loaded && i < of_each.lines.count; i++)
        warnings_add_once(once, "%s", of_each.lines.items[i]);
    warnings_free(&of_each);
    loading->warnings = once;
    if (is_loaded)
        add_history(findings, loading, options);
    return is_loaded || (!loading->has_failed &&
                         error_set(loading->first_error,
                                   "%s is not a recording: it holds no cpu.pb.gz or other "
                                   "profile of Sonde's; " SOURCE_UNSAVED_ADVICE,
                                   loading->sources.names[0]));
}

char *summary_bare_source(const char *typed)
{
    struct source_parts parts = source_split(typed, NULL);
    char *bare = source_shown_name(parts.name);
    source_parts_free(&parts);
    return bare;
}

void summary_put_source(struct buffer *out, const char *typed)
{
    char *shown = source_is_live(typed) ? source_shown_name(typed) : xstrdup(typed);
    buffer_puts(out, shown[0] == '-' && shown[1] != '\0' ? "./" : "");
    text_put_shell_word(out, shown);
    free(shown);
}

static void put_option(struct buffer *out, const char *start, const char *value)
{
    if (value == NULL)
        return;
    buffer_puts(out, start);
    text_put_shell_word(out, value);
    buffer_putc(out, ' ');
}

void summary_put_range_options(struct buffer *out, struct range_text range)
{
    put_option(out, "--from=", range.from);
    put_option(out, "--to=", range.to);
}

static void put_sources(struct buffer *out, struct source_list sources)
{
    for (size_t i = 0; i < sources.count; i++) {
        buffer_puts(out, i > 0 ? " " : "");
        summary_put_source(out, sources.names[i]);
    }
}

/* "mutex" for "run/mutex.pb.gz" and for ".../debug/pprof/mutex?seconds=5". */
static char *stem_of(const char *source)
{
    const char *last = basename(source);
    return xstrndup(last, strcspn(last, ".?-@"));
}

bool summary_load(struct findings *findings, struct source_list sources,
                  const struct source_options *source_options, struct findings_options options,
                  struct warnings *warnings, struct error *err)
{
    struct buffer typed = {0};
    put_option(&typed, "--profile ", source_options->profile_name);
    summary_put_range_options(&typed, source_options->range);
    put_sources(&typed, sources);
    options.source = buffer_text(&typed);
    options.is_range = reading_has_range(sources.names[0], source_options);
    bool ok;
    if (source_options->profile_name == NULL && are_recordings(sources)) {
        struct summary_loader loading = {sources, *source_options, warnings, .first_error = err};
        options.has_trace =
            sources.count == 1 && !options.is_range && holds(sources.names[0], "trace", ".sonde");
        ok = load_recording(findings, &loading, &options);
    } else {
        struct profile *profile = source_load(sources, source_options, warnings, err);
        char *stem = stem_of(sources.names[sources.count - 1]);
        options.profile_name = source_options->profile_name ? source_options->profile_name : stem;
        ok = profile != NULL;
        if (ok)
            findings_of_profile(findings, profile, &options);
        profile_destroy(profile);
        free(stem);
    }
    buffer_free(&typed);
    return ok;
}

struct findings_layout summary_layout(int fd)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row <= PROMPT_LINES)
        return (struct findings_layout){PLAIN_COLUMNS, PLAIN_LINES};
    return (struct findings_layout){size.ws_col < WIDEST ? size.ws_col : WIDEST,
                                    size.ws_row - PROMPT_LINES};
}

void summary_put(struct buffer *out, const char *folder, bool color)
{
    struct text_output printed = {.text = *out, .color = color};
    struct findings findings = {0};
    struct source_options as_recorded = {.symbolize = "none"};
    struct warnings warnings = {0};
    struct error err;
    if (summary_load(&findings, (struct source_list){&folder, 1}, &as_recorded,
                     (struct findings_options){.row_count = SUMMARY_ROWS}, &warnings, &err))
        findings_print(&printed, &findings, summary_layout(STDERR_FILENO));
    else
        warnings_add(&warnings, "no summary: %s", err.message);
    VEC_EACH (line, &warnings.lines)
        text_output_line(&printed, "sonde: %s", *line);
    warnings_free(&warnings);
    findings_free(&findings);
    *out = printed.text;
}
