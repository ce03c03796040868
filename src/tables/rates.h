/* rates.h: the sampling rates. Every struct that holds them is made from this table. 0 is off. */
#ifndef SONDE_TABLES_RATES_H
#define SONDE_TABLES_RATES_H

#include <stdbool.h>
#include <stdint.h>

/* Its id, its field, its setting, its default, whether that waits until someone can read the
 * result; and for settings.c the sort of value, the most that a count may be, and the help. */
#define EACH_RATE(X, argument)                                                                     \
    X(argument, RATE_CPU, cpu_hz, "cpu-hz", 100, false, N, 10000,                                  \
      "CPU samples a second (default 100; 0 is off)")                                              \
    X(argument, RATE_HEAP, heap_rate, "heap-rate", 512 << 10, false, SIZE, 0,                      \
      "Mean bytes between heap samples (default 512K; 1 is exact; 0 is off)")                      \
    X(argument, RATE_MUTEX, mutex_fraction, "mutex-fraction", 5, true, N, 1000000000,              \
      "Record one lock contention in N (default 5; 0 is off)")                                     \
    X(argument, RATE_BLOCK, block_rate_ns, "block-rate", 1000000, true, TIME, 0,                   \
      "Record every longer wait, and a share of the shorter (default 1ms; 0 is off)")

#define RATE_ID(unused, id, ...) id,
enum rate { EACH_RATE(RATE_ID, ) RATE_COUNT, RATE_NONE = RATE_COUNT };

/* The members of a union: the rates by name, and `all` of them by id. */
#define RATE_FIELD(type, id, field, ...) type field;
#define RATE_MEMBERS(type)                                                                         \
    type all[RATE_COUNT];                                                                          \
    struct {                                                                                       \
        EACH_RATE(RATE_FIELD, type)                                                                \
    }

union rates {
    RATE_MEMBERS(int64_t);
};

/* A set of rates, such as those that the user chose. */
#define RATE_BIT(id) (1U << (id))

struct rate_spec {
    const char *setting;
    int64_t default_value, most;
    bool waits_for_reader;
};

/* Signal-safe. */
#define RATE_SPEC(unused, id, field, setting, value, waits, sort, most, help)                      \
    {setting, value, most, waits},
static inline struct rate_spec rate_spec(enum rate id)
{
    static const struct rate_spec specs[] = {EACH_RATE(RATE_SPEC, )};
    return specs[id];
}

#endif
