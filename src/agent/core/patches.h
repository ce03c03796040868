/* patches.h: applies the collector's plans (wire/plan.h) to this process's code, and undoes them.
 * Trampolines are never unmapped. One caller at a time, unless noted; signal-safe. */
#ifndef SONDE_AGENT_CORE_PATCHES_H
#define SONDE_AGENT_CORE_PATCHES_H

#include "agent/unwind/objects.h"
#include "arch/patch.h"
#include "wire/plan.h"

struct patched_object;

/* What a trampoline hands to the gate. */
struct patched_entry {
    struct wire_entry call; /* Its helper is at its run-time address. */
    void *original;         /* The function, without the hook. */
    struct patched_object *object;
    bool is_linked;
    struct arch_patch patch;
};

struct patched_object {
    struct patched_object *next;
    uintptr_t bias;
    uint32_t serial;         /* The object's, or 0 once another has its place. */
    bool is_live;            /* Its jumps can be written while threads run. */
    uint32_t outcome;        /* The plan's. */
    _Atomic bool sees_frees; /* Every one of them. */
    uint8_t *trampolines;    /* ARCH_TRAMPOLINE_SIZE bytes for each entry. */
    uint32_t count;
    struct patched_entry entries[];
};

/* Copies and links the plan, of which `size` bytes can be read. NULL if it has no entries or is
 * unsound, or if the kernel gives no executable memory near the object. */
struct patched_object *patches_prepare(const struct object *object, const struct wire_plan *plan,
                                       size_t size, const void *filter, void (*gate)(void));

/* What was prepared for an object that is still loaded, or NULL. */
struct patched_object *patches_of(const struct object *object);

/* Call when an object has been loaded at this bias, before its code runs. */
void patches_forget(uintptr_t bias);

/* Writes the jumps. Returns the plan_outcome bits of what failed. */
uint32_t patches_apply(struct patched_object *patched);

/* Takes back every jump that can be taken back while threads run. */
void patches_undo_all(void);

/* Any caller. For an address in a trampoline, the one in the function where the frame is the same;
 * any other is returned as it is. */
uintptr_t patches_origin(uintptr_t address);

#endif
