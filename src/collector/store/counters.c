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

uint32_t *counters_merge_rows(struct counters *counters, enum tally_kind kind)
{
    struct tally old = counters->tallies[kind];
    uint32_t *moved = xcalloc(old.rows.count, sizeof *moved);
    counters->tallies[kind] = (struct tally){0};
    for (size_t row = 0; row < old.rows.count; row++)
        moved[row] = tally_add_row(&counters->tallies[kind], &old.rows.items[row]);
    tally_clear(&old);
    return moved;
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
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++)
        bytes += tally_bytes(&counters->tallies[kind]);
    return bytes;
}

void counters_free(struct counters *counters)
{
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        tally_clear(&counters->tallies[kind]);
        VEC_FREE(&counters->windows[kind]);
    }
}
