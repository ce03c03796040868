#include "base/intern.h"

#include <stdbool.h>

#include "base/hash.h"

/* A slot's low bits hold its id + 1, and the rest those of its key's hash. Other keys are thus
 * passed over without being read. */
static inline uint32_t id_mask(const struct intern *table)
{
    return table->capacity - 1;
}

static inline uint32_t slot_for(const struct intern *table, uint32_t id, uint32_t hash)
{
    return (hash & ~id_mask(table)) | (id + 1);
}

/* INTERN_NONE for a free slot. */
static inline uint32_t id_in(const struct intern *table, uint32_t slot)
{
    return (slot & id_mask(table)) - 1;
}

/* The first slot from `at` on that is free, or may hold a key with this hash. */
static inline uint32_t *next_candidate(const struct intern *table, uint32_t at, uint32_t hash)
{
    for (uint32_t mask = id_mask(table);; at++) {
        uint32_t *slot = &table->slots[at & mask];
        if (*slot == 0 || (*slot ^ hash) <= mask)
            return slot;
    }
}

static inline bool holds(const struct intern *table, uint32_t id, const void *data, size_t size)
{
    const struct intern_key *key = &table->keys.items[id];
    return key->size == size && (size == 0 || memcmp(key->data, data, size) == 0);
}

/* The slot that holds the key, or the free one where it belongs. */
static inline uint32_t *probe(const struct intern *table, const void *data, size_t size,
                              uint32_t hash)
{
    uint32_t *slot = next_candidate(table, hash, hash);
    while (*slot != 0 && !holds(table, id_in(table, *slot), data, size))
        slot = next_candidate(table, slot - table->slots + 1, hash);
    return slot;
}

static void grow(struct intern *table, size_t keys)
{
    free(table->slots);
    for (table->capacity = 16; table->capacity < keys * 2;)
        table->capacity *= 2;
    table->slots = xcalloc(table->capacity, sizeof *table->slots);
    for (size_t id = 0; id < table->keys.count; id++) {
        uint32_t hash = table->keys.items[id].hash;
        uint32_t at = hash;
        while (table->slots[at & id_mask(table)] != 0)
            at++;
        table->slots[at & id_mask(table)] = slot_for(table, id, hash);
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
        *slot = slot_for(table, table->keys.count - 1, hash);
    }
    return id_in(table, *slot);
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
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_bytes(keys[i].data, keys[i].size);
        __builtin_prefetch(&table->slots[hashes[i] & id_mask(table)]);
    }
    for (size_t i = 0; i < count; i++) {
        ids[i] = id_in(table, *next_candidate(table, hashes[i], hashes[i]));
        if (ids[i] != INTERN_NONE)
            __builtin_prefetch(&table->keys.items[ids[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == INTERN_NONE)
            continue;
        const struct intern_key *found = &table->keys.items[ids[i]];
        __builtin_prefetch(found->data);
        __builtin_prefetch((const char *)found->data + found->size);
    }
    for (size_t i = 0; i < count; i++)
        if (ids[i] == INTERN_NONE || !holds(table, ids[i], keys[i].data, keys[i].size))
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
    return table->slots ? id_in(table, *probe(table, data, size, hash_bytes(data, size)))
                        : INTERN_NONE;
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
