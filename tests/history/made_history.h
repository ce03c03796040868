/* made_history.h: writes a history in memory, with any stacks at any times. */
#ifndef SONDE_TESTS_HISTORY_MADE_HISTORY_H
#define SONDE_TESTS_HISTORY_MADE_HISTORY_H

#include <string.h>

#include "base/hash.h"
#include "history/file/writer.h"
#include "history/write/import.h"
#include "profile/metadata.h"

#define MIB (INT64_C(1) << 20)
#define SAMPLE_NS (10 * NS_PER_MS)

struct made_history {
    struct history_writer writer;
    uint32_t cpu, heap, mutex, block, threadcreate;
    uint32_t curves[CURVE_COUNT];
    uint64_t draws;
};

static inline int64_t seconds_ns(double seconds)
{
    return (int64_t)(seconds * 1000 + 0.5) * NS_PER_MS;
}

/* From 0 to 1, and the same in every run. */
static inline double draw(struct made_history *made)
{
    return (double)(hash_mix(hash_mix(7, ++made->draws), 1) >> 11) * 0x1p-53;
}

/* `cuts` are the starts of longer steps after 0, in seconds, and end with 0; or NULL. */
static inline void made_begin(struct made_history *made, const int *cuts)
{
    struct history_grid grid = {.step_ns = HISTORY_STEP_NS};
    VEC_PUSH(&grid.cuts, 0);
    for (; cuts != NULL && *cuts != 0; cuts++)
        VEC_PUSH(&grid.cuts, *cuts * NS_PER_S);
    history_writer_init(&made->writer, grid);
    history_writer_add_clock(&made->writer, (struct history_clock){0, 1772373600 * NS_PER_S});
    struct history_names *names = &made->writer.history->names;
    history_import_curves(names, made->curves);
    made->cpu =
        names_add_kind(names, &(struct history_kind){"cpu", 2, .types = {"samples", "cpu"}});
    made->heap = names_add_kind(
        names, &(struct history_kind){"heap", 2, {"alloc_space", "inuse_space"}, {false, true}});
    made->mutex = names_add_kind(names, &(struct history_kind){"mutex", 1, .types = {"delay"}});
    made->block = names_add_kind(names, &(struct history_kind){"block", 1, .types = {"delay"}});
    made->threadcreate =
        names_add_kind(names, &(struct history_kind){"threadcreate", 1, .types = {"threadcreate"}});
}

/* `stack` is as in "main;parse;libc:memset". */
static inline void made_add(struct made_history *made, uint32_t kind, const char *stack,
                            struct history_entry entry)
{
    struct history_names *names = &made->writer.history->names;
    char *copy = xstrdup(stack);
    uint64_t callers = 0;
    for (char *rest = copy; rest != NULL;) {
        const char *name = strsep(&rest, ";");
        bool is_libc = strncmp(name, "libc:", 5) == 0;
        uint64_t mapping[MAPPING_FIELDS] = {
            [MAPPING_FILE] = names_add_text(names, is_libc ? "/lib/libc.so.6" : "/bin/server")};
        uint64_t function[FUNCTION_FIELDS] = {names_add_text(names, is_libc ? name + 5 : name)};
        uint64_t location[LOCATION_FIELDS + LINE_FIELDS] = {
            names_add(names, NAMES_MAPPING, mapping, MAPPING_FIELDS), [LOCATION_FIELDS] = names_add(
                                                                          names, NAMES_FUNCTION,
                                                                          function,
                                                                          FUNCTION_FIELDS)};
        uint64_t link[] = {callers, names_add(names, NAMES_LOCATION, location, COUNT_OF(location))};
        callers = names_add(names, NAMES_STACK, link, STACK_FIELDS);
    }
    free(copy);
    uint64_t series[] = {kind, callers, 0, 1, 1};
    entry.series =
        names_add(names, NAMES_SERIES, series, SERIES_FIELDS + names->kinds.items[kind].type_count);
    history_writer_add(&made->writer, entry);
}

static inline void made_curve(struct made_history *made, enum curve curve, int64_t from_ns,
                              int64_t to_ns, int64_t value)
{
    struct history_entry entry = {from_ns, to_ns, .series = made->curves[curve]};
    entry.values[curve_spec(curve)->is_level ? CURVE_LEVEL : CURVE_SUM] = value;
    history_writer_add(&made->writer, entry);
}

static inline void made_sample(struct made_history *made, const char *stack, double at)
{
    int64_t at_ns = seconds_ns(at);
    made_add(made, made->cpu, stack,
             (struct history_entry){at_ns, at_ns, .values = {1, SAMPLE_NS}});
    made_curve(made, CURVE_CPU, at_ns, at_ns, SAMPLE_NS);
}

/* Samples at even distances, as of so many cores. */
static inline void made_cpu(struct made_history *made, const char *stack, double from, double to,
                            double cores)
{
    for (int i = 0; i < (int)((to - from) * cores * 100 + 0.5); i++)
        made_sample(made, stack, from + i / (cores * 100));
}

static inline void made_wait(struct made_history *made, uint32_t kind, const char *stack,
                             double from, double to, double seconds)
{
    made_add(
        made, kind, stack,
        (struct history_entry){seconds_ns(from), seconds_ns(to), .values = {seconds_ns(seconds)}});
    if (kind == made->mutex)
        made_curve(made, CURVE_LOCK, seconds_ns(from), seconds_ns(to), seconds_ns(seconds));
}

/* Spread evenly between the two times. */
static inline void made_heap(struct made_history *made, const char *stack, double from, double to,
                             int64_t allocated, int64_t kept)
{
    made_add(made, made->heap, stack,
             (struct history_entry){seconds_ns(from), seconds_ns(to), .values = {allocated, kept}});
    made_curve(made, CURVE_ALLOCATED, seconds_ns(from), seconds_ns(to), allocated);
    made_curve(made, CURVE_HEAP, seconds_ns(from), seconds_ns(to), kept);
}

/* The history lasts until history_writer_free. */
static inline const struct history *made_end(struct made_history *made, double end,
                                             enum metadata_ending ending)
{
    struct profile *profile = profile_create();
    profile_add_sample_type(profile, "cpu", "nanoseconds");
    metadata_write(
        &(struct metadata){.ending = ending, .processes = 1, .cpu_hz = 100, .heap_rate = 512 << 10},
        profile);
    history_describe(&made->writer.history->descriptions, "cpu", profile, 4096);
    profile_destroy(profile);
    history_writer_commit(&made->writer, seconds_ns(end), false);
    return made->writer.history;
}

#endif
