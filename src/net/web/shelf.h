/* shelf.h: the profiles and traces that a viewer holds. One thread at a time; not signal-safe. */
#ifndef SONDE_NET_WEB_SHELF_H
#define SONDE_NET_WEB_SHELF_H

#include "base/json.h"
#include "base/warnings.h"
#include "trace/path.h"
#include "trace/slowest.h"

enum entry_role { ENTRY_MAIN, ENTRY_BASE, ENTRY_CAPTURE };

/* The critical path that was last asked for, kept while the reader pans along it. */
struct entry_path {
    bool is_known;
    uint32_t row;
    struct trace_range range;
    trace_steps steps;
};

struct entry {
    char *id;    /* In addresses: "cpu", "cpu@base", "cpu@3". */
    char *name;  /* "cpu". */
    char *title; /* For menus. */
    enum entry_role role;
    struct warnings warnings;
    struct profile *profile; /* NULL for a trace, and until `file` has been read. */
    char *file;
    struct trace *trace;
    struct trace_timeline *timeline; /* Built when first needed. */
    struct trace_slowest slowest;    /* Likewise. */
    struct entry_path path;
};

/* Empty when zeroed. */
struct shelf {
    VEC(struct entry *) entries;
};

/* Adds an entry without content. `tag` follows '@' in its id, and `label` follows its name in its
 * title; both are NULL for a main entry. */
struct entry *shelf_add(struct shelf *shelf, enum entry_role role, const char *name,
                        const char *tag, const char *label);

/* The entry with that id, or the first if `id` is NULL. NULL if there is none. */
struct entry *shelf_find(const struct shelf *shelf, const char *id, struct error *err);

/* Removes and frees the entry at that index. */
void shelf_drop(struct shelf *shelf, size_t index);

/* Writes the member "entries". */
void shelf_put_json(const struct shelf *shelf, struct json *json);

void shelf_free(struct shelf *shelf);

/* Makes the entry own a trace, and show its warnings. */
void entry_give_trace(struct entry *entry, struct trace *trace);

/* Each returns NULL on failure. The entry keeps what it returns. */
const struct profile *entry_profile(struct entry *entry, struct error *err);
const struct trace_timeline *entry_timeline(struct entry *entry, struct error *err);

/* The critical path of a row, once there is a timeline. Valid until the next call. */
const trace_steps *entry_critical_path(struct entry *entry, uint32_t row, struct trace_range range);

#endif
