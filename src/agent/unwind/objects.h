/* objects.h: the loaded ELF objects, each under an index that lasts while it is loaded.
 *
 * A build that is loaded again gets its old index back, unless that has been given to another.
 * Any thread may unload a library at any moment, so the memory of one that the program did not
 * start with is read through memory_copy.h, unless it is in use and held (unloading.h).
 * Signal-safe.
 */
#ifndef SONDE_AGENT_UNWIND_OBJECTS_H
#define SONDE_AGENT_UNWIND_OBJECTS_H

#include "agent/unwind/describe.h"
#include "wire/tables.h"

/* One load of a file. The entry is used again after an unload, with another serial. */
struct object_file {
    _Atomic uint32_t serial; /* 0 while the entry is being written. */
    _Atomic bool is_loaded;
    _Atomic uint32_t defined_in; /* For the caller: the recording that knows of it. */
    /* What the collector read from its files, or &object_no_tables; NULL until it has answered. */
    const struct wire_tables *_Atomic supplied;
    _Atomic int64_t asked_ns; /* For the caller: when it last asked for those. */
    _Atomic bool was_awaited; /* And whether it has waited for them. */
    struct object_info info;
};

HIDDEN_EXTERN const struct wire_tables object_no_tables;

/* An object as one walk sees it. */
struct object {
    struct span range;
    uintptr_t bias;
    struct object_file *file;
    uint32_t index; /* From 1. */
    uint32_t serial;
    bool is_in_use;
    uint64_t unloading; /* If so, the state in which it was found. */
};

/* False if `address` is in no object, or in one that cannot be described. */
bool object_find(uintptr_t address, struct object *object);

/* The same for an address that is no guess, and that this thread is using or will return to. It
 * makes no system call for a known object. */
bool object_find_in_use(uintptr_t address, struct object *object);

/* Differs between objects that have had the same index, unless they are one build. */
static inline uint64_t object_salt(const struct object *object)
{
    const struct object_info *info = &object->file->info;
    return info->build_id.end != 0 ? info->fingerprint : object->serial;
}

/* The rules at a run-time address. False if there are none. */
bool object_find_rules(const struct object *object, uintptr_t address, struct memory *memory,
                       struct cfi_frame *frame);

/* Copies `size` bytes of its code. False if they are not that, or cannot be read. */
bool object_read_code(const struct object *object, uintptr_t address, uint8_t *out, size_t size);

/* Copies bytes that its `info` points to. False if they are gone. */
bool object_read(const struct object *object, uintptr_t address, void *out, size_t size);

/* Takes the shared memory with this id, or -1, as the collector's answer (wire/tables.h). */
void object_take_tables(const struct object *object, int id);

/* Finds the objects that have been unloaded, and calls `tell` once for each. */
void objects_sweep(void (*tell)(const struct object_file *file, uint32_t index));

#endif
