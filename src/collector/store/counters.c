#include "collector/store/counters.h"

void counters_add(struct counters *counters, enum tally_kind kind, uint32_t row,
                  struct tally_pair total, struct tally_pair live)
{
    struct tally_row *sum = &counters->tallies[kind].rows.items[row];
    tally_pair_add(&sum->total, total);
    tally_pair_add(&sum->live, live);
    VEC_EACH (window, &counters->windows[kind])
        tally_add_row(*window, &(struct tally_row){sum->key, total, live});
    counters->changes++;
}

void counters_open_window(struct counters *counters, enum tally_kind kind, struct tally *window)
{
    VEC_PUSH(&counters->windows[kind], window);
}

void counters_close_window(struct counters *counters, enum tally_kind kind, struct tally *window)
{
    VEC_EACH (open, &counters->windows[kind])
        if (*open == window)
            *open = counters->windows[kind].items[--counters->windows[kind].count];
}

size_t counters_rows(const struct counters *counters)
{
    size_t rows = 0;
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++)
        rows += counters->tallies[kind].rows.count;
    return rows;
}

size_t counters_bytes(const struct counters *counters)
{
    size_t bytes = 0;
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        bytes += tally_bytes(&counters->tallies[kind]);
        VEC_EACH (window, &counters->windows[kind])
            bytes += tally_bytes(*window);
    }
    return bytes;
}

void counters_free(struct counters *counters)
{
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        tally_clear(&counters->tallies[kind]);
        VEC_FREE(&counters->windows[kind]);
    }
}
