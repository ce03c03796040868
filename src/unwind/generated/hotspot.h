/* hotspot.h: the frames of the HotSpot JVM, by the tables that it exports for its own debugger.
 * Signal-safe. */
#ifndef SONDE_UNWIND_GENERATED_HOTSPOT_H
#define SONDE_UNWIND_GENERATED_HOTSPOT_H

#include "unwind/generated/exports.h"

/* Fills in the process's layout, if this object is a JVM that has started. */
enum runtime_state hotspot_read_layout(struct generated_walk *walk, const struct exports *object);

/* Declines an address that is not in its code cache. */
enum unwind_crossing hotspot_cross(struct generated_walk *walk, struct unwind *unwind,
                                   uintptr_t address);

/* The rest is shared by its files. */

/* A field of the object at `object`; or with 0, a static one. */
static inline uint64_t hotspot_get(struct generated_walk *walk, uintptr_t object,
                                   struct hotspot_field field)
{
    return reader_number(walk, object + field.place, field.size);
}

/* A piece of the code cache: a compiled method, a stub or the interpreter. */
struct hotspot_blob {
    uintptr_t header;
    struct span code;
};

/* These two return the id of a frame, which they define; or 0 if it has no name. */

/* `is_call` says that the address is in a call, where the JVM knows what it has inlined. */
uint64_t hotspot_name_code(struct generated_walk *walk, const struct hotspot_blob *blob,
                           uintptr_t address, bool is_call);
uint64_t hotspot_name_interpreted(struct generated_walk *walk, uintptr_t method,
                                  uintptr_t bytecode);

#endif
