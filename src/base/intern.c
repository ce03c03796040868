#include "base/intern.h"

#include "base/hash.h"

/* The slot that holds the key, or the free one where it belongs. */
static uint32_t *probe(const struct intern *table, const void *data, size_t size, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->capacity - 1)];
        if (*slot == 0)
            return slot;
        const struct intern_key *key = &table->keys.items[*slot - 1];
        if (key->hash == hash && key->size == size &&
            (size == 0 || memcmp(key->data, data, size) == 0))
            return slot;
    }
}

static void grow(struct intern *table)
{
    free(table->slots);
    table->capacity = table->capacity ? table->capacity * 2 : 16;
    table->slots = xcalloc(table->capacity, sizeof *table->slots);
    for (size_t id = 0; id < table->keys.count; id++) {
        size_t at = table->keys.items[id].hash;
        while (table->slots[at & (table->capacity - 1)] != 0)
            at++;
        table->slots[at & (table->capacity - 1)] = id + 1;
    }
}

uint32_t intern_add(struct intern *table, const void *data, size_t size)
{
    if (table->slots == NULL || table->keys.count * 2 >= table->capacity)
        grow(table);
    uint32_t hash = hash_bytes(data, size);
    uint32_t *slot = probe(table, data, size, hash);
    if (*slot == 0) {
        VEC_PUSH(&table->keys, {arena_copy(&table->storage, data, size), size, hash});
        *slot = table->keys.count;
    }
    return *slot - 1;
}

uint32_t intern_add_text(struct intern *table, const char *text)
{
    return intern_add(table, text, strlen(text));
}

uint32_t intern_find(const struct intern *table, const void *data, size_t size)
{
    return table->slots ? *probe(table, data, size, hash_bytes(data, size)) - 1 : INTERN_NONE;
}

size_t intern_bytes(const struct intern *table)
{
    return table->storage.bytes + table->capacity * sizeof *table->slots +
           table->keys.capacity * sizeof *table->keys.items;
}

void intern_free(struct intern *table)
{
    VEC_FREE(&table->keys);
    free(table->slots);
    arena_free(&table->storage);
    *table = (struct intern){0};
}
