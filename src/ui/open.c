#include "ui/open.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/option.h"
#include "history/read/profiles.h"
#include "load/source_history.h"
#include "report/paths.h"
#include "tables/kinds.h"

#define PROFILE_SUFFIX ".pb.gz"

struct opening {
    struct viewer *viewer;
    struct source_list sources, bases;
    const struct source_options *options;
    struct error *err;
    bool has_only_history; /* No file for each profile. */
};

/* A pipe is never one: looking into it would take its first bytes away. */
static bool is_trace_file(const char *path)
{
    struct stat status;
    char magic[8];
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t size = fd >= 0 ? read(fd, magic, sizeof magic) : 0;
    if (fd >= 0)
        close(fd);
    return size > 0 && trace_has_magic(magic, size);
}

/* The path, which the caller frees, or NULL if there is no such file. */
static char *existing_file(const char *folder, const char *name, const char *suffix)
{
    char *path = xasprintf("%s/%s%s", folder, name, suffix);
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static bool add_trace(const struct opening *opening, const char *path)
{
    struct trace *trace = trace_open(path, opening->err);
    if (trace != NULL)
        viewer_add_trace(opening->viewer, trace);
    return trace != NULL;
}

/* `pick` names the profile within folders, and `name` within the viewer. */
static bool add_profile(const struct opening *opening, const char *name, const char *pick,
                        bool as_base)
{
    struct source_list sources = as_base ? opening->bases : opening->sources;
    struct source_options options = *opening->options;
    options.profile_name = pick;
    struct warnings warnings = {0};
    struct profile *profile = source_load(sources, &options, &warnings, opening->err);
    char *label = fetch_public_url(sources.names[sources.count - 1]);
    if (profile != NULL && as_base)
        viewer_add_base(opening->viewer, name, path_base(label), profile, &warnings);
    else if (profile != NULL)
        viewer_add_profile(opening->viewer, name, profile, &warnings);
    free(label);
    warnings_free(&warnings);
    return profile != NULL;
}

static int by_kind(const void *first, const void *second)
{
    const char *a = *(const char *const *)first;
    const char *b = *(const char *const *)second;
    int order = COMPARE(kind_find(a)->id, kind_find(b)->id);
    return order != 0 ? order : strcmp(a, b);
}

/* The names in a folder that end with `suffix`, without it. Sonde's own profiles come first. */
static text_list list_folder(const char *folder, const char *suffix, struct arena *storage)
{
    text_list names = {0};
    DIR *listing = opendir(folder);
    for (struct dirent *file; listing != NULL && (file = readdir(listing)) != NULL;) {
        size_t length = strlen(file->d_name);
        if (file->d_name[0] != '.' && length > strlen(suffix) &&
            strcmp(file->d_name + length - strlen(suffix), suffix) == 0)
            VEC_PUSH(&names, arena_copy(storage, file->d_name, length - strlen(suffix)));
    }
    if (listing != NULL)
        closedir(listing);
    VEC_SORT(&names, by_kind);
    return names;
}

/* Whether no folder among the sources lacks the profile. */
static bool all_hold(struct source_list sources, const char *name)
{
    bool held = true;
    for (size_t i = 0; held && i < sources.count; i++) {
        char *path = existing_file(sources.names[i], name, PROFILE_SUFFIX);
        held = path != NULL || !file_is_folder(sources.names[i]);
        free(path);
    }
    return held;
}

static void add_snapshots(struct viewer *viewer, const char *recording, const text_list *names)
{
    struct arena storage = {0};
    char *parent = xasprintf("%s/snapshots", recording);
    text_list dates = list_folder(parent, "", &storage);
    VEC_EACH (date, &dates) {
        char *folder = xasprintf("%s/%s", parent, *date);
        VEC_EACH (name, names) {
            char *path = existing_file(folder, *name, PROFILE_SUFFIX);
            if (path != NULL)
                viewer_add_base_file(viewer, *name, *date, path);
            free(path);
        }
        free(folder);
    }
    VEC_FREE(&dates);
    free(parent);
    arena_free(&storage);
}

/* A damaged file becomes a warning, so that it does not hide the others. */
static void add_recording(const struct opening *opening, const char *folder, const text_list *names,
                          const char *main_name)
{
    bool bases_are_folders = opening->bases.count > 0 && file_is_folder(opening->bases.names[0]);
    VEC_EACH (name, names) {
        bool has_base =
            bases_are_folders && strcmp(*name, main_name) != 0 && all_hold(opening->bases, *name);
        bool is_held = opening->has_only_history || all_hold(opening->sources, *name);
        if ((is_held && !add_profile(opening, *name, *name, false)) ||
            (has_base && !add_profile(opening, *name, *name, true)))
            viewer_add_warning(opening->viewer, opening->err->message);
    }
    char *trace = existing_file(folder, "trace", ".sonde");
    trace = trace ? trace : existing_file(folder, "flight", ".sonde");
    char *dump = existing_file(folder, "threads", ".json");
    if (trace != NULL && !add_trace(opening, trace))
        viewer_add_warning(opening->viewer, opening->err->message);
    viewer_set_recording(opening->viewer, dump);
    add_snapshots(opening->viewer, folder, names);
    free(dump);
    free(trace);
}

static void put_parameter(struct buffer *start, const char *key, const char *value,
                          const char *suffix)
{
    buffer_printf(start, "&%s=", key);
    http_put_encoded(start, value);
    http_put_encoded(start, suffix);
}

static bool all_are_folders(struct source_list sources)
{
    /* The first of several may be the binary. */
    for (size_t i = sources.count > 1; i < sources.count; i++)
        if (!file_is_folder(sources.names[i]))
            return false;
    return true;
}

/* "heap" for "dir/heap.pb.gz". */
static char *name_of_file(const char *source)
{
    const char *base = source_is_live(source) || strcmp(source, "-") == 0 ? "" : path_base(source);
    size_t length = strcspn(base, "@");
    const char *suffix = strstr(base, PROFILE_SUFFIX);
    length = suffix != NULL && (size_t)(suffix - base) < length ? (size_t)(suffix - base) : length;
    return length > 0 ? xstrndup(base, length) : xstrdup("profile");
}

/* Without other files, the history gives the `names` of the profiles. A damaged one becomes a
 * warning. */
static void add_history(struct opening *opening, text_list *names, struct arena *storage)
{
    const char *source = opening->sources.names[0];
    if (opening->sources.count > 1 || range_text_is_set(opening->options->range) ||
        !source_has_local_history(source))
        return;
    struct warnings warnings = {0};
    struct history_range whole;
    struct history *history =
        source_open_history(source, opening->options, &whole, &warnings, opening->err);
    opening->has_only_history = history != NULL && names->count == 0;
    if (opening->has_only_history) {
        history_profile_names(history, names, storage);
        VEC_SORT(names, by_kind);
    }
    if (history != NULL)
        viewer_set_stored_history(opening->viewer, history, source, opening->options);
    else
        viewer_add_warning(opening->viewer, opening->err->message);
    VEC_EACH (line, &warnings.lines)
        viewer_add_warning(opening->viewer, *line);
    warnings_free(&warnings);
}

bool viewer_open(struct viewer *viewer, struct source_list sources, struct source_list bases,
                 const char *base_option, const struct source_options *options,
                 struct buffer *start, struct error *err)
{
    struct opening opening = {viewer, sources, bases, options, .err = err};
    const char *last = sources.names[sources.count - 1];
    if (sources.count == 1 && bases.count == 0 && is_trace_file(last)) {
        buffer_puts(start, "&view=trace");
        return add_trace(&opening, last);
    }
    struct arena storage = {0};
    text_list names = {0};
    if (all_are_folders(sources))
        names = list_folder(last, PROFILE_SUFFIX, &storage);
    add_history(&opening, &names, &storage);
    const char *wanted = options->profile_name;
    bool is_recording = names.count > 0 && (wanted == NULL || all_hold(sources, wanted));
    char *name = is_recording ? xstrdup(wanted ? wanted : names.items[0]) : name_of_file(last);
    bool opened = true;
    if (is_recording)
        add_recording(&opening, last, &names, name);
    else
        opened = add_profile(&opening, name, wanted, false);
    opened = opened && !viewer_is_empty(viewer) &&
             (bases.count == 0 || add_profile(&opening, name, is_recording ? name : wanted, true));
    if (is_recording && wanted != NULL)
        put_parameter(start, "profile", name, "");
    if (bases.count > 0) {
        put_parameter(start, "view", strcmp(base_option, "base") == 0 ? "flame" : "compare", "");
        put_parameter(start, base_option, name, "@base");
    }
    free(name);
    VEC_FREE(&names);
    arena_free(&storage);
    return opened;
}
