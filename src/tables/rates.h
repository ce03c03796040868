/* rates.h: the sampling rates. Every struct that holds them is made from this table. 0 is off. */
#ifndef SONDE_TABLES_RATES_H
#define SONDE_TABLES_RATES_H

#include <stdbool.h>
#include <stdint.h>

/* Its id, its field, its setting, its default, and whether that waits until someone can read the
 * result. */
#define EACH_RATE(X, argument)                                                                     \
    X(argument, RATE_CPU, cpu_hz, "cpu-hz", 100, false)                                            \
    X(argument, RATE_HEAP, heap_rate, "heap-rate", 512 << 10, false)                               \
    X(argument, RATE_MUTEX, mutex_fraction, "mutex-fraction", 5, true)                             \
    X(argument, RATE_BLOCK, block_rate_ns, "block-rate", 1000000, true)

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
    int64_t default_value;
    bool waits_for_reader;
};

/* Signal-safe. */
#define RATE_SPEC(unused, id, field, ...) {__VA_ARGS__},
static inline struct rate_spec rate_spec(enum rate id)
{
    static const struct rate_spec specs[] = {EACH_RATE(RATE_SPEC, )};
    return specs[id];
}

#endif
