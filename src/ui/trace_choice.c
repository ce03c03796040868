#include "ui/trace_choice.h"

#include <errno.h>
#include <string.h>

#include "trace/profiles.h"

enum { USUAL_DEPTH = 2 };

struct loaded_profile *trace_choice_loaded(const struct api_call *call)
{
    const char *id = call_text(call, "trace");
    struct error err;
    struct loaded_profile *loaded =
        loaded_profiles_find(&call->viewer->profiles, id ? id : "trace", &err);
    if (loaded != NULL && loaded_timeline(loaded, &err) != NULL) {
        loaded_profiles_use(&call->viewer->profiles, loaded);
        return loaded;
    }
    call_fail(call, &err);
    return NULL;
}

/* Reads a number that is not negative, and passes it and a comma. */
static bool take_number(const char **text, int64_t *number, struct error *err)
{
    char *end;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    if (end == *text || errno != 0 || *number < 0 || (*end != '\0' && *end != ','))
        return error_set(err, "'%s' is not a whole number.", *text);
    *text = end + (*end == ',');
    return true;
}

static bool take_row(const char **text, const struct trace_table *table, uint32_t *row,
                     struct error *err)
{
    int64_t id;
    if (!take_number(text, &id, err))
        return false;
    *row = trace_table_find(table, id);
    return *row != TRACE_NO_ROW || error_set(err, "The trace has no thread %lld.", (long long)id);
}

bool trace_choice_row(const struct api_call *call, const struct trace_table *table,
                      const char *name, uint32_t *row, struct error *err)
{
    const char *id = call_text(call, name);
    *row = TRACE_NO_ROW;
    return id == NULL || take_row(&id, table, row, err);
}

static bool add_group(const char *text, const struct trace_table *table, trace_relatives *rows,
                      struct error *err)
{
    int64_t index;
    if (!take_number(&text, &index, err))
        return false;
    if ((size_t)index >= table->groups.count)
        return error_set(err, "The trace has no group %lld.", (long long)index);
    const struct trace_group *group = &table->groups.items[index];
    for (size_t i = 0; i < group->count; i++)
        VEC_PUSH(rows, (struct trace_relative){.row = group->rows[i]});
    return true;
}

bool trace_choice_rows(const struct api_call *call, const struct loaded_profile *loaded,
                       trace_relatives *rows, struct error *err)
{
    const struct trace_table *table = trace_timeline_table(loaded->timeline);
    const char *ids = call_text(call, "threads");
    const char *subject = call_text(call, "thread");
    const char *steps = call_text(call, "depth");
    const char *group = call_text(call, "group");
    uint32_t row = TRACE_NO_ROW;
    int64_t depth = USUAL_DEPTH;
    if (ids != NULL) {
        while (*ids != '\0') {
            if (!take_row(&ids, table, &row, err))
                return false;
            VEC_PUSH(rows, (struct trace_relative){.row = row});
        }
    } else if (subject != NULL) {
        if (!take_row(&subject, table, &row, err) || (steps && !take_number(&steps, &depth, err)))
            return false;
        trace_related(trace_timeline_wakes(loaded->timeline), row,
                      depth < UINT32_MAX ? depth : UINT32_MAX, rows);
    } else if (group != NULL) {
        return add_group(group, table, rows, err);
    }
    return true;
}

bool trace_choice_range(const struct api_call *call, const struct loaded_profile *loaded,
                        const char *from, const char *to, struct trace_range *range,
                        struct error *err)
{
    const char *start = call_text(call, from);
    const char *end = call_text(call, to);
    *range = TRACE_WHOLE;
    if ((start != NULL && !take_number(&start, &range->from, err)) ||
        (end != NULL && !take_number(&end, &range->to, err)))
        return false;
    if (range->from > range->to)
        return error_set(err, "The range ends before it begins.");
    *range = trace_clip(loaded->trace, *range);
    return true;
}

static struct profile *profile_of_kind(struct loaded_profile *loaded, const char *name,
                                       struct trace_selection selection, struct error *err)
{
    if (name != NULL && strcmp(name, "path") == 0 && selection.row_count > 0) {
        const trace_steps *path = loaded_critical_path(loaded, selection.rows[0], selection.range);
        return trace_path_profile(loaded->trace, loaded->timeline, path);
    }
    enum trace_profile_kind kind = TRACE_PROFILE_WALL;
    if (name != NULL && !trace_profile_find(name, &kind, err))
        return NULL;
    return trace_profile(loaded->trace, kind, selection, err);
}

struct profile *trace_choice_profile(const struct api_call *call, struct loaded_profile *loaded,
                                     struct error *err)
{
    struct trace_range range;
    trace_relatives chosen = {0};
    VEC(uint32_t) rows = {0};
    struct profile *profile = NULL;
    if (loaded_timeline(loaded, err) != NULL &&
        trace_choice_range(call, loaded, "from", "to", &range, err) &&
        trace_choice_rows(call, loaded, &chosen, err)) {
        VEC_EACH (each, &chosen)
            VEC_PUSH(&rows, each->row);
        profile = profile_of_kind(loaded, call_text(call, "sample_index"),
                                  (struct trace_selection){range, rows.items, rows.count}, err);
    }
    VEC_FREE(&rows);
    VEC_FREE(&chosen);
    return profile;
}
