#include "collector/store/sample_tables.h"

void sample_tables_add(struct sample_tables *samples, enum kind_id kind, uint32_t row,
                       struct sample_sum total, struct sample_sum live)
{
    struct sample_row *sum = &samples->tables[kind].rows.items[row];
    sample_sum_add(&sum->total, total);
    sample_sum_add(&sum->live, live);
    steps_add(&samples->steps, kind, &(struct sample_row){sum->key, total, live}, 0, 0);
    samples->changes++;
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
    size_t bytes = steps_bytes(&samples->steps);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        bytes += sample_table_bytes(&samples->tables[kind]);
    return bytes;
}

void sample_tables_free(struct sample_tables *samples)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        sample_table_clear(&samples->tables[kind]);
    steps_free(&samples->steps);
}
