#include "collector/store/tally.h"

#include "base/hash.h"

_Static_assert(sizeof(struct tally_key) == 40, "keys have no padding");

static uint32_t *probe(const struct tally *tally, const struct tally_key *key)
{
    for (size_t at = hash_bytes(key, sizeof *key);; at++) {
        uint32_t *slot = &tally->slots[at & (tally->capacity - 1)];
        if (*slot == 0 || memcmp(&tally->rows.items[*slot - 1].key, key, sizeof *key) == 0)
            return slot;
    }
}

static void grow(struct tally *tally)
{
    free(tally->slots);
    tally->capacity = tally->capacity ? tally->capacity * 2 : 16;
    tally->slots = xcalloc(tally->capacity, sizeof *tally->slots);
    for (size_t row = 0; row < tally->rows.count; row++)
        *probe(tally, &tally->rows.items[row].key) = row + 1;
}

uint32_t tally_find(struct tally *tally, const struct tally_key *key)
{
    if (tally->rows.count * 2 >= tally->capacity)
        grow(tally);
    uint32_t *slot = probe(tally, key);
    if (*slot == 0) {
        VEC_PUSH(&tally->rows, {.key = *key});
        *slot = tally->rows.count;
    }
    return *slot - 1;
}

uint32_t tally_add_row(struct tally *tally, const struct tally_row *row)
{
    uint32_t index = tally_find(tally, &row->key);
    tally_pair_add(&tally->rows.items[index].total, row->total);
    tally_pair_add(&tally->rows.items[index].live, row->live);
    return index;
}

uint32_t *tally_merge_rows(struct tally *tally)
{
    struct tally old = *tally;
    uint32_t *moved = xcalloc(old.rows.count, sizeof *moved);
    *tally = (struct tally){0};
    for (size_t row = 0; row < old.rows.count; row++)
        moved[row] = tally_add_row(tally, &old.rows.items[row]);
    tally_clear(&old);
    return moved;
}

size_t tally_bytes(const struct tally *tally)
{
    return tally->rows.count * sizeof *tally->rows.items + tally->capacity * sizeof *tally->slots;
}

void tally_clear(struct tally *tally)
{
    VEC_FREE(&tally->rows);
    free(tally->slots);
    *tally = (struct tally){0};
}
