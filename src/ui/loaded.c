#include "ui/loaded.h"

#include <string.h>

#include "load/source.h"
#include "profile/sample_type.h"
#include "report/view.h"
#include "trace/profiles.h"

struct loaded_profile *loaded_profiles_add(struct loaded_profiles *profiles, enum loaded_role role,
                                           const char *name, const char *tag, const char *label)
{
    struct loaded_profile *loaded = xmalloc(sizeof *loaded);
    *loaded = (struct loaded_profile){
        .id = tag ? xasprintf("%s@%s", name, tag) : xstrdup(name),
        .name = xstrdup(name),
        .label = label ? xstrdup(label) : NULL,
        .last_use = ++profiles->uses,
        .role = role,
    };
    VEC_PUSH(&profiles->all, loaded);
    return loaded;
}

struct loaded_profile *loaded_profiles_find(const struct loaded_profiles *profiles, const char *id,
                                            struct error *err)
{
    VEC_EACH (loaded, &profiles->all)
        if (id == NULL || strcmp((*loaded)->id, id) == 0)
            return *loaded;
    if (id != NULL && strchr(id, '@') != NULL)
        error_set(err,
                  "%s is not held here. Captures last only as long as the server, which keeps the "
                  "latest few.",
                  id);
    else
        error_set(err, "There is no profile %s here.", id ? id : "at all");
    return NULL;
}

static void loaded_destroy(struct loaded_profile *loaded)
{
    VEC_FREE(&loaded->path.steps);
    trace_slowest_free(&loaded->slowest);
    trace_timeline_destroy(loaded->timeline);
    trace_close(loaded->trace);
    profile_destroy(loaded->profile);
    warnings_free(&loaded->warnings);
    free(loaded->file);
    free(loaded->label);
    free(loaded->name);
    free(loaded->id);
    free(loaded);
}

void loaded_profiles_use(struct loaded_profiles *profiles, struct loaded_profile *loaded)
{
    loaded->last_use = ++profiles->uses;
}

void loaded_profiles_drop(struct loaded_profiles *profiles, size_t index)
{
    struct loaded_profile **place = profiles->all.items + index;
    loaded_destroy(*place);
    memmove(place, place + 1, (--profiles->all.count - index) * sizeof(struct loaded_profile *));
}

void loaded_profiles_free(struct loaded_profiles *profiles)
{
    VEC_EACH (loaded, &profiles->all)
        loaded_destroy(*loaded);
    VEC_FREE(&profiles->all);
}

void loaded_put_types(const struct profile *profile, struct json *json)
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
static void put_other_types(const struct loaded_profile *loaded, struct json *json)
{
    json_begin_array(json, "sample_types");
    for (size_t kind = 0; loaded->trace != NULL && kind < TRACE_PROFILE_KIND_COUNT; kind++)
        json_string(json, NULL, trace_profile_name(kind));
    json_end_array(json);
    json_string(json, "default_type", trace_profile_name(TRACE_PROFILE_WALL));
}

void loaded_profiles_put_json(const struct loaded_profiles *profiles, struct json *json)
{
    static const char *const roles[] = {"main", "base", "capture"};
    json_begin_array(json, "loaded_profiles");
    VEC_EACH (each, &profiles->all) {
        const struct loaded_profile *loaded = *each;
        json_begin_object(json, NULL);
        json_string(json, "id", loaded->id);
        json_string(json, "name", loaded->name);
        json_string(json, "label", loaded->label);
        json_int(json, "window_ns", loaded->window_ns);
        json_string(json, "role", roles[loaded->role]);
        if (loaded->profile != NULL)
            loaded_put_types(loaded->profile, json);
        else
            put_other_types(loaded, json);
        json_end_object(json);
    }
    json_end_array(json);
}

void loaded_give_trace(struct loaded_profile *loaded, struct trace *trace)
{
    const struct trace_info *info = trace_info(trace);
    loaded->trace = trace;
    for (size_t i = 0; i < info->warning_count; i++)
        warnings_add(&loaded->warnings, "%s", info->warnings[i]);
}

const struct profile *loaded_read(struct loaded_profile *loaded, struct error *err)
{
    if (loaded->profile == NULL) {
        struct source_list file = {(const char *[]){loaded->file}, 1};
        loaded->profile = source_load(file, &(struct source_options){0}, &loaded->warnings, err);
    }
    return loaded->profile;
}

const struct trace_timeline *loaded_timeline(struct loaded_profile *loaded, struct error *err)
{
    if (loaded->trace == NULL)
        error_set(err, "%s is a profile, not a trace.", loaded->id);
    else if (loaded->timeline == NULL)
        loaded->timeline = trace_timeline_build(loaded->trace, err);
    return loaded->timeline;
}

const trace_steps *loaded_critical_path(struct loaded_profile *loaded, uint32_t row,
                                        struct trace_range range)
{
    struct cached_path *path = &loaded->path;
    if (!path->is_known || path->row != row || path->range.from != range.from ||
        path->range.to != range.to) {
        VEC_FREE(&path->steps);
        *path = (struct cached_path){.is_known = true, .row = row, .range = range};
        trace_path(loaded->timeline, row, range, &path->steps);
    }
    return &path->steps;
}
