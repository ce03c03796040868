#include "load/source_history.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "history/read/profiles.h"
#include "load/source_live.h"

struct source_parts source_split(const char *typed, const struct source_options *options)
{
    struct source_parts parts = {.name = xstrdup(typed)};
    if (options != NULL)
        parts.range = options->range;
    char *at = strrchr(parts.name, '@');
    if (at == NULL || at == parts.name || strchr(at, '/') != NULL || access(typed, F_OK) == 0)
        return parts;
    *at = '\0';
    char *dots = strstr(at + 1, "..");
    if (dots != NULL) {
        *dots = '\0';
        parts.range = (struct range_text){at + 1, dots + 2};
    } else if (source_has_local_history(parts.name) || source_is_process(parts.name)) {
        parts.bad_range = at + 1;
    } else {
        *at = '@';
    }
    return parts;
}

void source_parts_free(struct source_parts *parts)
{
    free(parts->name);
    *parts = (struct source_parts){0};
}

/* Release with free(). */
static char *history_path(const char *name)
{
    return file_is_folder(name) ? xasprintf("%s/" HISTORY_FILE_NAME, name) : xstrdup(name);
}

bool source_has_local_history(const char *name)
{
    char *path = history_path(name);
    bool has = file_is_folder(name) ? access(path, F_OK) == 0 : history_is_file(path);
    free(path);
    return has;
}

static struct history *open_local(const char *name, struct warnings *warnings, struct error *err)
{
    char *path = history_path(name);
    struct history *history = NULL;
    if (source_has_local_history(name) || (strcmp(name, "-") != 0 && access(name, R_OK) != 0))
        history = history_open(path, warnings, err);
    else if (file_is_folder(name))
        error_set(err, "this recording has no history: it was made by an earlier release or with "
                       "history 0, so it can only be read as a whole");
    else
        error_set(err, "this file has no history; name a recording's folder, its " HISTORY_FILE_NAME
                       ", pid:N or a URL");
    free(path);
    return history;
}

static bool find_range(const struct history *history, const struct source_parts *parts,
                       struct history_range *range, struct warnings *warnings, struct error *err)
{
    if (parts->bad_range == NULL)
        return history_parse_range(history, parts->range, range, warnings, err);
    struct buffer extent = {0};
    history_put_range(&extent, history, history_whole_range(history));
    error_set(err, SOURCE_BAD_RANGE "; the history covers %s", parts->bad_range,
              buffer_text(&extent));
    buffer_free(&extent);
    return false;
}

static struct history *open_parts(struct source_parts *parts, const struct source_options *options,
                                  struct history_range *range, struct warnings *warnings,
                                  struct error *err)
{
    struct history *history = NULL;
    if (source_is_live(parts->name)) {
        struct source_options ranged = *options;
        ranged.range = parts->bad_range == NULL ? parts->range : (struct range_text){0};
        history = source_fetch_history(parts->name, &ranged, warnings, err);
        parts->range = (struct range_text){0};
    } else {
        history = open_local(parts->name, warnings, err);
    }
    if (history == NULL || find_range(history, parts, range, warnings, err))
        return history;
    history_close(history);
    return NULL;
}

struct history *source_open_history(const char *typed, const struct source_options *options,
                                    struct history_range *range, struct warnings *warnings,
                                    struct error *err)
{
    struct source_parts parts = source_split(typed, options);
    struct warnings own = {0};
    struct history *history = open_parts(&parts, options, range, &own, err);
    char *shown = source_shown_name(parts.name);
    VEC_EACH (line, &own.lines)
        warnings_add_once(warnings, "%s: %s", shown, *line);
    if (history == NULL)
        error_prefix(err, "%s", shown);
    warnings_free(&own);
    free(shown);
    source_parts_free(&parts);
    return history;
}

struct profile *source_read_range(const char *typed, const char *name,
                                  const struct source_options *options, struct warnings *warnings,
                                  struct error *err)
{
    struct history_range range;
    struct history *history = source_open_history(typed, options, &range, warnings, err);
    struct profile *profile = history != NULL ? history_profile(history, name, range, err) : NULL;
    if (history != NULL && profile == NULL)
        error_prefix(err, "%s", typed);
    history_close(history);
    return profile;
}
