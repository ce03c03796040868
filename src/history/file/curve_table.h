/* curve_table.h: the curves. They are the series of one kind, told apart by a label. Signal-safe.
 */
#ifndef SONDE_HISTORY_FILE_CURVE_TABLE_H
#define SONDE_HISTORY_FILE_CURVE_TABLE_H

#include <stdbool.h>

/* No profile can have this name. */
#define CURVES_KIND_NAME "#curves"
#define CURVE_LABEL "curve"

/* The two types of that kind. A curve uses one of them. */
enum { CURVE_SUM, CURVE_LEVEL };

enum curve {
    CURVE_CPU,
    CURVE_HEAP,
    CURVE_RESIDENT,
    CURVE_ALLOCATED,
    CURVE_LOCK,
    CURVE_THREADS,
    CURVE_COUNT
};

struct curve_spec {
    const char *name; /* In the file and in JSON. */
    bool is_level;
    const char *profile, *type; /* What it is the total of; NULL if the kernel counts it. */
};

static inline const struct curve_spec *curve_spec(enum curve curve)
{
    static const struct curve_spec specs[CURVE_COUNT] = {
        [CURVE_CPU] = {"cpu_ns", false, "cpu", "cpu"},
        [CURVE_HEAP] = {"heap_bytes", true, "heap", "inuse_space"},
        [CURVE_RESIDENT] = {"resident_bytes", true, 0, 0},
        [CURVE_ALLOCATED] = {"allocated_bytes", false, "heap", "alloc_space"},
        [CURVE_LOCK] = {"lock_ns", false, "mutex", "delay"},
        [CURVE_THREADS] = {"threads", true, 0, 0},
    };
    return &specs[curve];
}

#endif
