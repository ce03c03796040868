/* objects.h: the loaded ELF objects, each under an index that lasts for the process.
 *
 * An object is told by its build id, not its address, so a library that is loaded again keeps
 * its index and one that takes over its addresses gets another. Signal-safe.
 */
#ifndef SONDE_AGENT_UNWIND_OBJECTS_H
#define SONDE_AGENT_UNWIND_OBJECTS_H

#include "agent/unwind/cfi.h"

enum object_role { OBJECT_LIBRARY, OBJECT_EXECUTABLE, OBJECT_VDSO, OBJECT_LOADER, OBJECT_AGENT };

/* What does not depend on where it is loaded. Addresses are the ELF file's. */
struct object_file {
    uint64_t fingerprint;
    struct span extent, text;
    uint64_t text_offset;
    struct cfi_tables tables;
    uint64_t build_id; /* Its address, or 0. */
    uint32_t build_id_size;
    uint8_t role;
    bool text_is_readable;
    _Atomic bool is_ready;
    _Atomic uint32_t announced; /* For the caller: the recording that knows of it. */
};

/* Valid while the object stays loaded, as it does while it is on the thread's stack. */
struct object {
    struct span range;
    uintptr_t bias;
    const char *path; /* The loader's name for it; empty for the executable. */
    struct object_file *file;
    uint32_t index; /* From 1. */
};

/* False if `address` is in no object, or in one that cannot be described. */
bool object_find(uintptr_t address, struct object *object);

/* Its unwind tables at their run-time addresses. */
struct cfi_tables object_tables(const struct object *object);

/* Whether `size` bytes at the run-time `address` are its code, and can be read. */
static inline bool object_has_code(const struct object *object, uintptr_t address, size_t size)
{
    return object->file->text_is_readable &&
           span_holds(object->file->text, address - object->bias, size);
}

#endif
