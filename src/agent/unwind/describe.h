/* describe.h: what the loader's records and an object's headers in memory say of it.
 * Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_DESCRIBE_H
#define SONDE_AGENT_UNWIND_DESCRIBE_H

#include <dlfcn.h>

#include "agent/unwind/memory_copy.h"
#include "unwind/cfi.h"

enum object_role {
    OBJECT_LIBRARY,
    OBJECT_EXECUTABLE,
    OBJECT_MUSL,
    OBJECT_VDSO,
    OBJECT_LOADER,
    OBJECT_AGENT
};

/* Addresses are those at run time. */
struct object_info {
    struct span range; /* As the loader gave it: for an object with holes, one segment. */
    const struct link_map *map;
    uintptr_t bias;
    uint64_t fingerprint; /* A hash of its build id, or else of the end of its name. */
    uint8_t role;
    bool is_lasting; /* It cannot be unloaded. */
    bool has_headers, text_is_readable;
    struct span extent, text;
    uint64_t text_offset;
    struct cfi_tables tables;
    struct span build_id; /* Or empty. */
    struct span name;     /* The loader's, without its NUL; empty for the executable. */
};

/* False if the object was unloaded meanwhile. */
bool describe_object(const struct dl_find_object *found, struct object_info *info);

/* What _dl_find_object would say of an object. */
struct object_place {
    struct span range;
    const struct link_map *map;
    uintptr_t frame_index;
};

/* Finds that from its headers. `copy` is what `map` held. An object with holes has several places,
 * and this is the first from the address `from` on. False if there is none, or the headers cannot
 * be read. */
bool describe_place(const struct link_map *map, const struct link_map *copy, bool is_lasting,
                    uintptr_t from, struct object_place *place);

/* Whether `address` is in an object that can be unloaded. Reads none of its memory. */
bool describe_can_vanish(uintptr_t address);

/* Whether the loader has the same kind of object in the same place. */
static inline bool object_info_fits(const struct object_info *info,
                                    const struct dl_find_object *found)
{
    return info->range.start == (uintptr_t)found->dlfo_map_start &&
           info->range.end == (uintptr_t)found->dlfo_map_end && info->map == found->dlfo_link_map &&
           info->tables.index == (uintptr_t)found->dlfo_eh_frame;
}

/* Whether its fingerprint is still there. That notices an unload that passed no wrapper. `held` is
 * what the loader has in its place, if that cannot be unloaded during the call; else NULL. */
bool object_info_is_current(const struct object_info *info, const struct dl_find_object *held);

#endif
