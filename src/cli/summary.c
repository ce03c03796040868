#include "cli/summary.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "load/source_live.h"
#include "tables/kinds.h"

enum { PLAIN_COLUMNS = 100, PLAIN_LINES = 40, WIDEST = 140, PROMPT_LINES = 2 };

struct summary_loader {
    struct source_list sources;
    struct source_options options;
    struct warnings *warnings;
    struct error *first_error;
    bool has_failed;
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
    for (size_t i = 0; i < sources.count; i++) {
        const char *name = sources.names[i];
        if (!file_is_folder(name) && !source_is_process(name) && !is_server(name))
            return false;
    }
    return true;
}

/* Loads one profile of every source that can have it. `route` is its name on a server. */
static struct profile *load_named(struct summary_loader *loading, const char *name,
                                  const char *route, bool is_expected)
{
    VEC(char *) names = {0};
    for (size_t i = 0; i < loading->sources.count; i++) {
        const char *source = loading->sources.names[i];
        /* A running program would have to be watched for half a minute to give such a kind. */
        if (file_is_folder(source) ? !holds(source, name, ".pb.gz")
                                   : kind_find(name)->flags & KIND_IS_ON_DEMAND)
            continue;
        VEC_PUSH(&names, is_server(source) ? route_on(source, route) : xstrdup(source));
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
    VEC_EACH (each, &names)
        free(*each);
    VEC_FREE(&names);
    return profile;
}

static struct profile *load_profile(void *context, const char *name)
{
    struct summary_loader *loading = context;
    if (!is_server(loading->sources.names[0]))
        return load_named(loading, name, name, true);
    /* The server may be a Go program, which has some of these and knows CPU time as `profile`. */
    bool is_cpu = strcmp(name, "cpu") == 0;
    struct profile *profile = load_named(loading, name, name, false);
    return profile == NULL && is_cpu ? load_named(loading, name, "profile", true) : profile;
}

static bool load_recording(struct findings *findings, struct summary_loader *loading,
                           const struct findings_options *options)
{
    if (findings_of_recording(findings, load_profile, loading, options))
        return true;
    warnings_free(loading->warnings);
    return !loading->has_failed &&
           error_set(loading->first_error,
                     "%s is not a recording: it holds no cpu.pb.gz or other "
                     "profile of Sonde's; " SOURCE_UNSAVED_ADVICE,
                     loading->sources.names[0]);
}

static void put_sources(struct buffer *out, struct source_list sources)
{
    for (size_t i = 0; i < sources.count; i++) {
        const char *name = sources.names[i];
        char *shown = source_is_live(name) ? fetch_public_url(name) : xstrdup(name);
        buffer_puts(out, i > 0 ? " " : "");
        buffer_puts(out, shown[0] == '-' && shown[1] != '\0' ? "./" : "");
        text_put_shell_word(out, shown);
        free(shown);
    }
}

/* "mutex" for "run/mutex.pb.gz" and for ".../debug/pprof/mutex?seconds=5". */
static char *stem_of(const char *source)
{
    const char *last = basename(source);
    return xstrndup(last, strcspn(last, ".?-"));
}

bool summary_load(struct findings *findings, struct source_list sources,
                  const struct source_options *source_options, struct findings_options options,
                  struct warnings *warnings, struct error *err)
{
    struct buffer typed = {0};
    if (source_options->profile_name != NULL) {
        buffer_puts(&typed, "--profile ");
        text_put_shell_word(&typed, source_options->profile_name);
        buffer_putc(&typed, ' ');
    }
    put_sources(&typed, sources);
    options.source = buffer_text(&typed);
    bool ok;
    if (source_options->profile_name == NULL && are_recordings(sources)) {
        struct summary_loader loading = {sources, *source_options, warnings, err, false};
        options.has_trace = sources.count == 1 && holds(sources.names[0], "trace", ".sonde");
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
