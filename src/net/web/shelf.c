#include "net/web/shelf.h"

#include <string.h>

#include "net/source.h"
#include "profile/sample_type.h"
#include "report/view.h"
#include "trace/profiles.h"

struct entry *shelf_add(struct shelf *shelf, enum entry_role role, const char *name,
                        const char *tag, const char *label)
{
    struct entry *entry = xmalloc(sizeof *entry);
    *entry = (struct entry){
        .id = tag ? xasprintf("%s@%s", name, tag) : xstrdup(name),
        .name = xstrdup(name),
        .title = label ? xasprintf("%s (%s)", name, label) : xstrdup(name),
        .role = role,
    };
    VEC_PUSH(&shelf->entries, entry);
    return entry;
}

struct entry *shelf_find(const struct shelf *shelf, const char *id, struct error *err)
{
    VEC_EACH (entry, &shelf->entries)
        if (id == NULL || strcmp((*entry)->id, id) == 0)
            return *entry;
    if (id != NULL && strchr(id, '@') != NULL)
        error_set(err, "%s is not held here. Only the latest captures are kept.", id);
    else
        error_set(err, "There is no profile %s here.", id ? id : "at all");
    return NULL;
}

static void entry_destroy(struct entry *entry)
{
    VEC_FREE(&entry->path.steps);
    trace_slowest_free(&entry->slowest);
    trace_timeline_destroy(entry->timeline);
    trace_close(entry->trace);
    profile_destroy(entry->profile);
    warnings_free(&entry->warnings);
    free(entry->file);
    free(entry->title);
    free(entry->name);
    free(entry->id);
    free(entry);
}

void shelf_drop(struct shelf *shelf, size_t index)
{
    struct entry **place = shelf->entries.items + index;
    entry_destroy(*place);
    memmove(place, place + 1, (--shelf->entries.count - index) * sizeof(struct entry *));
}

void shelf_free(struct shelf *shelf)
{
    VEC_EACH (entry, &shelf->entries)
        entry_destroy(*entry);
    VEC_FREE(&shelf->entries);
}

static void put_profile_types(const struct profile *profile, struct json *json)
{
    json_begin_array(json, "sample_types");
    VEC_EACH (type, &profile->sample_types)
        json_string(json, NULL, profile_text(profile, type->type));
    json_end_array(json);
    size_t index;
    if (sample_type_select(profile, NULL, &index, NULL))
        json_string(json, "default_type",
                    profile_text(profile, profile->sample_types.items[index].type));
    json_bool(json, "is_comparison", view_base_key(profile) != INTERN_NONE);
}

/* The kinds of profile that a trace gives stand in for sample types. */
static void put_other_types(const struct entry *entry, struct json *json)
{
    json_begin_array(json, "sample_types");
    for (size_t kind = 0; entry->trace != NULL && kind < TRACE_PROFILE_KIND_COUNT; kind++)
        json_string(json, NULL, trace_profile_name(kind));
    json_end_array(json);
    json_string(json, "default_type", trace_profile_name(TRACE_PROFILE_WALL));
}

void shelf_put_json(const struct shelf *shelf, struct json *json)
{
    static const char *const roles[] = {"main", "base", "capture"};
    json_begin_array(json, "entries");
    VEC_EACH (each, &shelf->entries) {
        const struct entry *entry = *each;
        json_begin_object(json, NULL);
        json_string(json, "id", entry->id);
        json_string(json, "name", entry->name);
        json_string(json, "title", entry->title);
        json_string(json, "role", roles[entry->role]);
        if (entry->profile != NULL)
            put_profile_types(entry->profile, json);
        else
            put_other_types(entry, json);
        json_end_object(json);
    }
    json_end_array(json);
}

void entry_give_trace(struct entry *entry, struct trace *trace)
{
    const struct trace_info *info = trace_info(trace);
    entry->trace = trace;
    for (size_t i = 0; i < info->warning_count; i++)
        warnings_add(&entry->warnings, "%s", info->warnings[i]);
}

const struct profile *entry_profile(struct entry *entry, struct error *err)
{
    if (entry->profile == NULL) {
        struct source_list file = {(const char *[]){entry->file}, 1};
        entry->profile = source_load(file, &(struct source_options){0}, &entry->warnings, err);
    }
    return entry->profile;
}

const struct trace_timeline *entry_timeline(struct entry *entry, struct error *err)
{
    if (entry->trace == NULL)
        error_set(err, "%s is a profile, not a trace.", entry->id);
    else if (entry->timeline == NULL)
        entry->timeline = trace_timeline_build(entry->trace, err);
    return entry->timeline;
}

const trace_steps *entry_critical_path(struct entry *entry, uint32_t row, struct trace_range range)
{
    struct entry_path *path = &entry->path;
    if (!path->is_known || path->row != row || path->range.from != range.from ||
        path->range.to != range.to) {
        VEC_FREE(&path->steps);
        *path = (struct entry_path){.is_known = true, .row = row, .range = range};
        trace_path(entry->timeline, row, range, &path->steps);
    }
    return &path->steps;
}
