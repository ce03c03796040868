/* Signal-safe. */
#include "agent/unwind/object_list.h"

#include <stdatomic.h>

#include "agent/os/kernel_memory.h"
#include "agent/os/link_map.h"
#include "agent/unwind/describe.h"
#include "libc/loader.h"

enum { MOST_OBJECTS = 4096, ATTEMPTS = 3 };

/* The loader's lists are as they were while these are. */
struct list_state {
    uint64_t loads, unloads;
};

/* Those that cannot be unloaded come first, and never change. The rest belongs to whoever has made
 * `sequence` odd. A reader acquires it before, and fences and reads it again after. */
static struct object_place *places;
static size_t lasting_count, place_count;
static struct list_state listed;
static _Atomic uint32_t sequence;

static struct glibc_loader glibc;

static size_t namespace_count(void)
{
    return glibc.namespaces != NULL ? __atomic_load_n(glibc.namespaces_used, __ATOMIC_RELAXED) : 1;
}

static struct list_state state_now(void)
{
    if (glibc.namespaces == NULL) /* musl unloads nothing. */
        return (struct list_state){libc_is_musl() ? (uintptr_t)link_map_last_loaded() : 1, 0};
    uint64_t loads = __atomic_load_n(glibc.loads, __ATOMIC_ACQUIRE), loaded = 0;
    for (size_t i = 0; i < namespace_count(); i++)
        loaded += __atomic_load_n(&glibc_namespace_at(&glibc, i)->count, __ATOMIC_ACQUIRE);
    return (struct list_state){loads, loads - loaded};
}

static bool is_same_state(struct list_state a, struct list_state b)
{
    return a.loads == b.loads && a.unloads == b.unloads;
}

static bool search(size_t first, size_t end, uintptr_t address, struct object_place *found)
{
    for (size_t i = first; i < end; i++) {
        if (span_holds(places[i].range, address, 1)) {
            *found = places[i];
            return true;
        }
    }
    return false;
}

static bool is_among(size_t count, const struct link_map *map)
{
    for (size_t i = 0; i < count; i++)
        if (places[i].map == map)
            return true;
    return false;
}

/* Passes every object that is not among the first `known`. They are added to the table if it
 * `owns` that. */
static bool read_lists(struct list_state state, size_t known, bool owns, uintptr_t address,
                       struct object_place *found)
{
    bool is_found = false;
    for (size_t i = 0; i < namespace_count(); i++) {
        const struct link_map *map =
            i == 0 ? libc_loader()->r_map : glibc_namespace_at(&glibc, i)->first;
        struct link_map copy;
        for (int left = MOST_OBJECTS;
             left > 0 && map != NULL && memory_copy(&copy, (uintptr_t)map, sizeof copy); left--) {
            struct object_place place;
            if (!is_among(known, map) && describe_place(map, &copy, false, 0, &place)) {
                if (owns && place_count < MOST_OBJECTS)
                    places[place_count++] = place;
                if (!is_found && (is_found = span_holds(place.range, address, 1)))
                    *found = place;
            }
            map = libc_is_musl() && (uintptr_t)map == state.loads ? NULL : copy.l_next;
        }
    }
    return is_found;
}

static bool find_later_object(struct list_state state, uintptr_t address,
                              struct object_place *found)
{
    uint32_t seen = atomic_load_explicit(&sequence, memory_order_acquire);
    if (seen % 2 == 0 && is_same_state(listed, state)) {
        bool is_found = search(lasting_count, place_count, address, found);
        atomic_thread_fence(memory_order_acquire);
        if (atomic_load_explicit(&sequence, memory_order_relaxed) == seen)
            return is_found;
    }
    /* The owner may be the code that this has interrupted. */
    if (seen % 2 != 0 || !atomic_compare_exchange_strong(&sequence, &seen, seen + 1))
        return read_lists(state, lasting_count, false, address, found);
    atomic_thread_fence(memory_order_release);
    if (state.unloads != listed.unloads)
        place_count = lasting_count;
    read_lists(state, place_count, true, address, found);
    listed = state;
    bool is_found = search(lasting_count, place_count, address, found);
    atomic_store_explicit(&sequence, seen + 2, memory_order_release);
    return is_found;
}

static int find_object(void *address, struct dl_find_object *found)
{
    struct object_place place;
    bool is_found = search(0, lasting_count, (uintptr_t)address, &place);
    for (int attempt = 0; !is_found && places != NULL && attempt < ATTEMPTS; attempt++) {
        struct list_state state = state_now();
        is_found = find_later_object(state, (uintptr_t)address, &place);
        if (is_same_state(state, state_now()))
            break;
    }
    if (!is_found)
        return -1;
    found->dlfo_map_start = (void *)place.range.start;
    found->dlfo_map_end = (void *)place.range.end;
    found->dlfo_link_map = (struct link_map *)place.map;
    found->dlfo_eh_frame = (void *)place.frame_index;
    return 0;
}

static void add_lasting(const struct link_map *map)
{
    if (is_among(lasting_count, map))
        return;
    for (uintptr_t from = 0; lasting_count < MOST_OBJECTS &&
                             describe_place(map, map, true, from, &places[lasting_count]);)
        from = places[lasting_count++].range.end;
}

void object_list_start(void)
{
    if (libc_find_object != NULL)
        return;
    libc_find_object = find_object;
    places = kernel_map(MOST_OBJECTS * sizeof *places);
    if (places == NULL)
        return;
    size_t size;
    char *state = link_map_loader_state(&size);
    glibc_loader_find(state, size, &glibc);
    for (const struct link_map *map = libc_loader()->r_map; map != NULL; map = link_map_after(map))
        if (link_map_is_lasting(map))
            add_lasting(map);
    add_lasting(link_map_of_agent());
    place_count = lasting_count;
}

void object_list_after_fork(void)
{
    if (sequence % 2 != 0) {
        listed = (struct list_state){0};
        place_count = lasting_count;
        sequence++;
    }
}
