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

static void grow(struct intern *table, size_t keys)
{
    free(table->slots);
    for (table->capacity = 16; table->capacity < keys * 2;)
        table->capacity *= 2;
    table->slots = xcalloc(table->capacity, sizeof *table->slots);
    for (size_t id = 0; id < table->keys.count; id++) {
        size_t at = table->keys.items[id].hash;
        while (table->slots[at & (table->capacity - 1)] != 0)
            at++;
        table->slots[at & (table->capacity - 1)] = id + 1;
    }
}

static void reserve(struct intern *table, size_t extra)
{
    if (table->slots == NULL || (table->keys.count + extra) * 2 > table->capacity)
        grow(table, table->keys.count + extra);
}

static uint32_t add_hashed(struct intern *table, const void *data, size_t size, uint32_t hash)
{
    uint32_t *slot = probe(table, data, size, hash);
    if (*slot == 0) {
        VEC_PUSH(&table->keys, {arena_copy(&table->storage, data, size), size, hash});
        *slot = table->keys.count;
    }
    return *slot - 1;
}

uint32_t intern_add(struct intern *table, const void *data, size_t size)
{
    reserve(table, 1);
    return add_hashed(table, data, size, hash_bytes(data, size));
}

enum { BATCH = 32 };

/* A look-up reads a slot, a key and the key's data. Each pass fetches one of them for all. */
static void add_batch(struct intern *table, const struct intern_key *keys, size_t count,
                      uint32_t *ids)
{
    uint32_t hashes[BATCH];
    size_t mask = table->capacity - 1;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_bytes(keys[i].data, keys[i].size);
        __builtin_prefetch(&table->slots[hashes[i] & mask]);
    }
    for (size_t i = 0; i < count; i++) {
        ids[i] = table->slots[hashes[i] & mask];
        if (ids[i] != 0)
            __builtin_prefetch(&table->keys.items[ids[i] - 1]);
    }
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == 0)
            continue;
        const struct intern_key *found = &table->keys.items[ids[i] - 1];
        __builtin_prefetch(found->data);
        __builtin_prefetch((const char *)found->data + found->size);
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = add_hashed(table, keys[i].data, keys[i].size, hashes[i]);
}

void intern_add_many(struct intern *table, const struct intern_key *keys, size_t count,
                     uint32_t *ids)
{
    reserve(table, count);
    for (size_t done = 0; done < count; done += BATCH)
        add_batch(table, keys + done, count - done < BATCH ? count - done : BATCH, ids + done);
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
