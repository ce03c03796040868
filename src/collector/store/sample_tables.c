#include "collector/store/sample_tables.h"

void sample_tables_add(struct sample_tables *samples, enum kind_id kind, uint32_t row,
                       struct sample_sum total, struct sample_sum live)
{
    struct sample_row *sum = &samples->tables[kind].rows.items[row];
    sample_sum_add(&sum->total, total);
    sample_sum_add(&sum->live, live);
    VEC_EACH (window, &samples->windows[kind])
        sample_table_add_row(*window, &(struct sample_row){sum->key, total, live});
    samples->changes++;
}

void sample_tables_open_window(struct sample_tables *samples, enum kind_id kind,
                               struct sample_table *window)
{
    VEC_PUSH(&samples->windows[kind], window);
}

void sample_tables_close_window(struct sample_tables *samples, enum kind_id kind,
                                struct sample_table *window)
{
    VEC_EACH (open, &samples->windows[kind])
        if (*open == window)
            *open = samples->windows[kind].items[--samples->windows[kind].count];
}

size_t sample_tables_rows(const struct sample_tables *samples)
{
    size_t rows = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        rows += samples->tables[kind].rows.count;
    return rows;
}

size_t sample_tables_bytes(const struct sample_tables *samples)
{
    size_t bytes = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        bytes += sample_table_bytes(&samples->tables[kind]);
        VEC_EACH (window, &samples->windows[kind])
            bytes += sample_table_bytes(*window);
    }
    return bytes;
}

void sample_tables_free(struct sample_tables *samples)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        sample_table_clear(&samples->tables[kind]);
        VEC_FREE(&samples->windows[kind]);
    }
}
