/* map.h: a hash table from any 64-bit key to a 64-bit value.
 * Empty when zeroed. One writer at a time; not signal-safe. */
#ifndef SONDE_BASE_MAP_H
#define SONDE_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    union {
        uint64_t value;
        void *pointer;
    };
};

struct map {
    struct map_entry *slots; /* Key 0 marks a free slot, so that key has one more at the end. */
    size_t capacity, count;
    bool has_zero;
};

/* The key's entry, or NULL. Entries move on the next insertion or removal. */
struct map_entry *map_find(const struct map *map, uint64_t key);

/* The key's value, or 0. */
static inline uint64_t map_value(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? entry->value : 0;
}

/* The key's pointer, or NULL. */
static inline void *map_pointer(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? entry->pointer : NULL;
}

/* The key's entry, added with the value 0 if absent. */
struct map_entry *map_insert(struct map *map, uint64_t key);

/* Returns whether the key was there. */
bool map_remove(struct map *map, uint64_t key);

/* The entry after `entry` in no particular order; NULL starts and ends the walk. */
struct map_entry *map_next(const struct map *map, struct map_entry *entry);

/* Loops over the entries. The body must not insert or remove. */
#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry * (entry) = map_next(map, NULL); (entry); (entry) = map_next(map, entry))

/* Makes `copy`, which must be empty, equal to `map`. */
void map_copy(struct map *copy, const struct map *map);

/* Frees the table and leaves it empty. */
void map_free(struct map *map);

#endif
