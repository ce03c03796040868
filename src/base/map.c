#include "base/map.h"

#include "base/hash.h"
#include "base/memory.h"

static size_t home_of(const struct map *map, uint64_t key)
{
    /* The capacity salts the hash: filling one table in another's order would cluster. */
    return hash_mix(hash_mix(0, key), map->capacity) & (map->capacity - 1);
}

/* The slot that holds the key, or the free one where it belongs. */
static struct map_entry *probe(const struct map *map, uint64_t key)
{
    if (key == 0)
        return &map->slots[map->capacity];
    size_t at = home_of(map, key);
    while (map->slots[at].key != key && map->slots[at].key != 0)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static bool in_use(const struct map *map, const struct map_entry *entry)
{
    return entry == &map->slots[map->capacity] ? map->has_zero : entry->key != 0;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = xcalloc(map->capacity + 1, sizeof *map->slots);
    MAP_EACH (entry, &old)
        *probe(map, entry->key) = *entry;
    free(old.slots);
}

struct map_entry *map_find(const struct map *map, uint64_t key)
{
    if (map->slots == NULL)
        return NULL;
    struct map_entry *entry = probe(map, key);
    return in_use(map, entry) ? entry : NULL;
}

struct map_entry *map_insert(struct map *map, uint64_t key)
{
    if (map->slots == NULL || map->count * 3 >= map->capacity * 2)
        grow(map);
    struct map_entry *entry = probe(map, key);
    if (!in_use(map, entry)) {
        *entry = (struct map_entry){.key = key};
        map->has_zero |= key == 0;
        map->count++;
    }
    return entry;
}

bool map_remove(struct map *map, uint64_t key)
{
    struct map_entry *entry = map_find(map, key);
    if (entry == NULL)
        return false;
    map->count--;
    if (key == 0) {
        map->has_zero = false;
        return true;
    }
    /* Close the gap, so that no later entry is cut off from its home slot. */
    size_t mask = map->capacity - 1;
    size_t gap = entry - map->slots;
    for (size_t at = (gap + 1) & mask; map->slots[at].key != 0; at = (at + 1) & mask) {
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].key = 0;
    return true;
}

struct map_entry *map_next(const struct map *map, struct map_entry *entry)
{
    if (map->slots == NULL)
        return NULL;
    for (entry = entry ? entry + 1 : map->slots; entry <= map->slots + map->capacity; entry++)
        if (in_use(map, entry))
            return entry;
    return NULL;
}

void map_copy(struct map *copy, const struct map *map)
{
    *copy = *map;
    if (map->slots != NULL) {
        size_t size = (map->capacity + 1) * sizeof *map->slots;
        copy->slots = memcpy(xmalloc(size), map->slots, size);
    }
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
