/* intern.h: numbers distinct byte strings 0, 1, 2… in order of arrival.
 *
 * Keys may be text, stacks or structs without padding. Stored keys never move, are aligned to
 * 8 bytes and end with a zero byte. Empty when zeroed. One writer at a time; not signal-safe.
 */
#ifndef SONDE_BASE_INTERN_H
#define SONDE_BASE_INTERN_H

#include <stdint.h>

#include "base/arena.h"
#include "base/memory.h"

#define INTERN_NONE UINT32_MAX

struct intern_key {
    const void *data;
    uint32_t size, hash;
};

struct intern {
    VEC(struct intern_key) keys; /* By id. */
    uint32_t *slots;             /* 0 when free. */
    size_t capacity;
    struct arena storage;
};

/* The key's id. A new key is copied, and its id is the count before the call. */
uint32_t intern_add(struct intern *table, const void *data, size_t size);
uint32_t intern_add_text(struct intern *table, const char *text);

/* intern_add for each of `keys`, whose `hash` is ignored, in order. Much faster on a table
 * larger than the processor's cache, because the look-ups wait for memory together. */
void intern_add_many(struct intern *table, const struct intern_key *keys, size_t count,
                     uint32_t *ids);

/* The key's id, or INTERN_NONE. */
uint32_t intern_find(const struct intern *table, const void *data, size_t size);

/* Bytes of memory in use. */
size_t intern_bytes(const struct intern *table);

/* Frees the table and leaves it empty. */
void intern_free(struct intern *table);

static inline size_t intern_count(const struct intern *table)
{
    return table->keys.count;
}

static inline const void *intern_data(const struct intern *table, uint32_t id)
{
    return table->keys.items[id].data;
}

static inline size_t intern_size(const struct intern *table, uint32_t id)
{
    return table->keys.items[id].size;
}

#endif
