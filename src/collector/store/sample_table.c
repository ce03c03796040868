#include "collector/store/sample_table.h"

#include "base/hash.h"

_Static_assert(sizeof(struct sample_key) == 40, "keys have no padding");

static uint32_t *probe(const struct sample_table *table, const struct sample_key *key)
{
    for (size_t at = hash_bytes(key, sizeof *key);; at++) {
        uint32_t *slot = &table->slots[at & (table->capacity - 1)];
        if (*slot == 0 || memcmp(&table->rows.items[*slot - 1].key, key, sizeof *key) == 0)
            return slot;
    }
}

static void grow(struct sample_table *table)
{
    free(table->slots);
    table->capacity = table->capacity ? table->capacity * 2 : 16;
    table->slots = xcalloc(table->capacity, sizeof *table->slots);
    for (size_t row = 0; row < table->rows.count; row++)
        *probe(table, &table->rows.items[row].key) = row + 1;
}

uint32_t sample_table_find(struct sample_table *table, const struct sample_key *key)
{
    if (table->rows.count * 2 >= table->capacity)
        grow(table);
    uint32_t *slot = probe(table, key);
    if (*slot == 0) {
        VEC_PUSH(&table->rows, {.key = *key});
        *slot = table->rows.count;
    }
    return *slot - 1;
}

uint32_t sample_table_add_row(struct sample_table *table, const struct sample_row *row)
{
    uint32_t index = sample_table_find(table, &row->key);
    sample_sum_add(&table->rows.items[index].total, row->total);
    sample_sum_add(&table->rows.items[index].live, row->live);
    return index;
}

uint32_t *sample_table_merge_rows(struct sample_table *table)
{
    struct sample_table old = *table;
    uint32_t *moved = xcalloc(old.rows.count, sizeof *moved);
    *table = (struct sample_table){0};
    for (size_t row = 0; row < old.rows.count; row++)
        moved[row] = sample_table_add_row(table, &old.rows.items[row]);
    sample_table_clear(&old);
    return moved;
}

size_t sample_table_bytes(const struct sample_table *table)
{
    return table->rows.count * sizeof *table->rows.items + table->capacity * sizeof *table->slots;
}

void sample_table_clear(struct sample_table *table)
{
    VEC_FREE(&table->rows);
    free(table->slots);
    *table = (struct sample_table){0};
}
