/* loaded.h: the profiles and traces that a viewer holds. One thread at a time; not signal-safe. */
#ifndef SONDE_UI_LOADED_H
#define SONDE_UI_LOADED_H

#include "base/json.h"
#include "base/warnings.h"
#include "trace/path.h"
#include "trace/slowest.h"

enum loaded_role { LOADED_MAIN, LOADED_BASE, LOADED_CAPTURE };

/* The critical path that was last asked for, kept while the reader pans along it. */
struct cached_path {
    bool is_known;
    uint32_t row;
    struct trace_range range;
    trace_steps steps;
};

struct loaded_profile {
    char *id;          /* In addresses: "cpu", "cpu@base", "cpu@3-9f2c41". */
    char *name;        /* "cpu". */
    char *label;       /* Which one of that name it is; NULL for a main one. */
    int64_t window_ns; /* Of a capture; 0 for all that was recorded until then. */
    uint64_t last_use;
    enum loaded_role role;
    struct warnings warnings;
    struct profile *profile; /* NULL for a trace, and until `file` has been read. */
    char *file;
    struct trace *trace;
    struct trace_timeline *timeline; /* Built when first needed. */
    struct trace_slowest slowest;    /* Likewise. */
    struct cached_path path;
};

/* Empty when zeroed. */
struct loaded_profiles {
    VEC(struct loaded_profile *) all;
    uint64_t uses;
};

/* Adds one without content. `tag` follows '@' in its id, and `label` says which it is;
 * both are NULL for a main one. */
struct loaded_profile *loaded_profiles_add(struct loaded_profiles *profiles, enum loaded_role role,
                                           const char *name, const char *tag, const char *label);

/* The one with that id, or the first if `id` is NULL. NULL if there is none. */
struct loaded_profile *loaded_profiles_find(const struct loaded_profiles *profiles, const char *id,
                                            struct error *err);

/* Makes it the last to be dropped for lack of room. */
void loaded_profiles_use(struct loaded_profiles *profiles, struct loaded_profile *loaded);

/* Removes and frees the one at that index. */
void loaded_profiles_drop(struct loaded_profiles *profiles, size_t index);

/* Writes the member "loaded_profiles". */
void loaded_profiles_put_json(const struct loaded_profiles *profiles, struct json *json);

/* Writes the members of LoadedProfile (web/api.d.ts) that are about its sample types. */
void loaded_put_types(const struct profile *profile, struct json *json);

void loaded_profiles_free(struct loaded_profiles *profiles);

/* Makes it own a trace, and show its warnings. */
void loaded_give_trace(struct loaded_profile *loaded, struct trace *trace);

/* Each returns NULL on failure. `loaded` keeps what it returns. */
const struct profile *loaded_read(struct loaded_profile *loaded, struct error *err);
const struct trace_timeline *loaded_timeline(struct loaded_profile *loaded, struct error *err);

/* The critical path of a row, once there is a timeline. Valid until the next call. */
const trace_steps *loaded_critical_path(struct loaded_profile *loaded, uint32_t row,
                                        struct trace_range range);

#endif
