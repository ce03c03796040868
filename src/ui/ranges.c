#include "ui/ranges.h"

#include <string.h>

#include "history/read/profiles.h"
#include "profile/metadata.h"
#include "tables/kinds.h"
#include "ui/live.h"

struct ranged_profile {
    char *key; /* "cpu@1s..2s". */
    struct profile *profile;
    struct warnings warnings;
};

/* Splits "FROM..TO". Returns the storage of both ends, to free(); or NULL. */
static char *split_ends(const char *text, struct range_text *range, struct error *err)
{
    const char *dots = strstr(text, "..");
    if (dots == NULL) {
        error_set(err, SOURCE_BAD_RANGE, text);
        return NULL;
    }
    char *copy = xstrdup(text);
    copy[dots - text] = '\0';
    *range = (struct range_text){copy, copy + (dots - text) + 2};
    return copy;
}

bool ranges_history_is_here(const struct viewer *viewer)
{
    return viewer->history.access.acquire != NULL;
}

const struct history *ranges_acquire_history(const struct api_call *call, struct error *err)
{
    const struct viewer_history *access = &call->viewer->history.access;
    call_unlock(call);
    const struct history *history = access->acquire(access->context, err);
    if (history == NULL)
        call_relock(call);
    return history;
}

void ranges_release_history(const struct api_call *call)
{
    const struct viewer_history *access = &call->viewer->history.access;
    access->release(access->context);
    call_relock(call);
}

bool ranges_parse(const struct api_call *call, const struct history *history,
                  struct history_range *range, struct warnings *warnings, struct error *err)
{
    const char *typed = call_text(call, "range");
    struct range_text text;
    char *ends = split_ends(typed != NULL ? typed : "..", &text, err);
    bool is_valid = ends != NULL && history_parse_range(history, text, range, warnings, err);
    free(ends);
    return is_valid;
}

bool ranges_apply(const struct api_call *call, const char *name, struct warnings *warnings)
{
    if (call_text(call, "range") == NULL)
        return false;
    if (!call->viewer->history.exists)
        warnings_add(warnings, "The range has no effect: this source has no history.");
    else if (strcmp(name, "trace") == 0 || kind_is_inspected(kind_find(name)))
        warnings_add(warnings, "The range has no effect: '%s' is not kept in the history.", name);
    else
        return true;
    return false;
}

static void ranged_destroy(struct ranged_profile *ranged)
{
    if (ranged == NULL)
        return;
    profile_destroy(ranged->profile);
    warnings_free(&ranged->warnings);
    free(ranged->key);
    free(ranged);
}

/* The steps of the commands' source_load, but on the history that is open already. */
static struct profile *load_stored(const struct api_call *call, const char *name,
                                   struct range_text text, struct warnings *warnings,
                                   struct error *err)
{
    const struct history *history = ranges_acquire_history(call, err);
    if (history == NULL)
        return NULL;
    struct history_range range;
    struct profile *profile = history_parse_range(history, text, &range, warnings, err)
                                  ? history_profile(history, name, range, err)
                                  : NULL;
    if (profile != NULL)
        source_name_profile(profile, &call->viewer->history.options, warnings);
    ranges_release_history(call);
    return profile;
}

/* Why the range is not the one that was asked for. */
static void add_range_notes(struct ranged_profile *ranged)
{
    struct metadata metadata = {0};
    metadata_read(&metadata, ranged->profile);
    VEC_EACH (note, &metadata.range_notes.lines)
        warnings_add_once(&ranged->warnings, "%s", *note);
    metadata_free(&metadata);
}

static struct ranged_profile *load(const struct api_call *call, const char *name, const char *text,
                                   struct error *err)
{
    struct ranged_profile *ranged = xcalloc(1, sizeof *ranged);
    struct range_text range;
    char *ends = split_ends(text, &range, err);
    if (ends != NULL)
        ranged->profile = (call->viewer->history.stored != NULL ? load_stored : live_range)(
            call, name, range, &ranged->warnings, err);
    free(ends);
    if (ranged->profile != NULL) {
        add_range_notes(ranged);
        return ranged;
    }
    ranged_destroy(ranged);
    return NULL;
}

struct profile *ranges_profile(const struct api_call *call, const char *name, const char *text,
                               struct warnings *warnings, struct error *err)
{
    struct ranged_profile **kept = call->viewer->ranges;
    char *key = xasprintf("%s@%s", name, text);
    size_t at = 0;
    while (at < VIEWER_KEPT_RANGES && (kept[at] == NULL || strcmp(kept[at]->key, key) != 0))
        at++;
    struct ranged_profile *ranged =
        at < VIEWER_KEPT_RANGES ? kept[at] : load(call, name, text, err);
    if (ranged == NULL) {
        free(key);
        return NULL;
    }
    if (at == VIEWER_KEPT_RANGES)
        ranged_destroy(kept[--at]);
    memmove(kept + 1, kept, at * sizeof(struct ranged_profile *));
    kept[0] = ranged;
    free(ranged->key);
    ranged->key = key;
    VEC_EACH (line, &ranged->warnings.lines)
        warnings_add_once(warnings, "%s", *line);
    return profile_copy(ranged->profile);
}

void ranges_forget_all(struct viewer *viewer)
{
    for (size_t i = 0; i < VIEWER_KEPT_RANGES; i++) {
        ranged_destroy(viewer->ranges[i]);
        viewer->ranges[i] = NULL;
    }
}
