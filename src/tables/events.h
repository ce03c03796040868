/* events.h: the perf events that the setting `event` can name, under perf's names. Signal-safe. */
#ifndef SONDE_TABLES_EVENTS_H
#define SONDE_TABLES_EVENTS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct event_spec {
    const char *name;
    uint32_t type;
    uint64_t config;
    int64_t period;      /* Events for each sample. Primes do not fall in step with a loop. */
    bool is_kernel_only; /* It happens nowhere else, so counting it takes the privilege. */
};

#define EVENT_SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define EVENT_HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define EVENT_LOAD_MISS(cache)                                                                     \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_MISS << 16

/* They end with one that has no name. */
static inline const struct event_spec *event_specs(void)
{
    static const struct event_spec specs[] = {
        {"page-faults", EVENT_SOFTWARE(PAGE_FAULTS), 101, false},
        {"minor-faults", EVENT_SOFTWARE(PAGE_FAULTS_MIN), 101, false},
        {"major-faults", EVENT_SOFTWARE(PAGE_FAULTS_MAJ), 1, false},
        {"context-switches", EVENT_SOFTWARE(CONTEXT_SWITCHES), 101, true},
        {"cpu-migrations", EVENT_SOFTWARE(CPU_MIGRATIONS), 1, true},
        {"cycles", EVENT_HARDWARE(CPU_CYCLES), 20000003, false},
        {"instructions", EVENT_HARDWARE(INSTRUCTIONS), 20000003, false},
        {"branches", EVENT_HARDWARE(BRANCH_INSTRUCTIONS), 5000011, false},
        {"branch-misses", EVENT_HARDWARE(BRANCH_MISSES), 100003, false},
        {"cache-references", EVENT_HARDWARE(CACHE_REFERENCES), 500009, false},
        {"cache-misses", EVENT_HARDWARE(CACHE_MISSES), 100003, false},
        {"L1-dcache-load-misses", EVENT_LOAD_MISS(L1D), 500009, false},
        {"LLC-load-misses", EVENT_LOAD_MISS(LL), 100003, false},
        {"dTLB-load-misses", EVENT_LOAD_MISS(DTLB), 100003, false},
        {0},
    };
    return specs;
}

#endif
