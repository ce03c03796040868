/* Signal-safe. */
#include "agent/core/patches.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/core/this_thread.h"
#include "agent/os/kernel_memory.h"

/* So a program that loads an allocator over and over does not grow without bound. */
enum { MAX_OBJECTS = 64 };

static HOT_DATA struct patched_object *_Atomic newest;

static uintptr_t page_of(uintptr_t address)
{
    return address & -arch_page_size();
}

static uint8_t *trampoline_of(const struct patched_entry *entry)
{
    return entry->object->trampolines + (entry - entry->object->entries) * ARCH_TRAMPOLINE_SIZE;
}

/* A hint is taken only if the place is free. Otherwise the kernel's own choice may be near enough.
 * Nothing goes above a program, where its heap grows. */
static uint8_t *map_near(const struct object_info *info, size_t size)
{
    enum { TRIES = 64, STEP = ARCH_TRAMPOLINE_RANGE / TRIES, LOWEST = 1 << 20 };
    uintptr_t start = page_of(info->extent.start), end = page_of(info->extent.end);
    for (uintptr_t i = 0; i < (info->role == OBJECT_EXECUTABLE ? TRIES : 2 * TRIES); i++) {
        uintptr_t below = i * STEP + size;
        if (i < TRIES && start < below + LOWEST)
            continue;
        uintptr_t hint = i < TRIES ? start - below : end + (i - TRIES + 1) * STEP;
        long at =
            KERNEL(mmap, hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (at < 0)
            return NULL;
        if ((uintptr_t)at + ARCH_TRAMPOLINE_RANGE >= start &&
            (uintptr_t)at <= end + ARCH_TRAMPOLINE_RANGE)
            return (uint8_t *)at;
        KERNEL(munmap, at, size);
    }
    return NULL;
}

static bool is_argument(int place)
{
    return place >= -1 && place < ARCH_PATCH_ARGUMENTS;
}

static bool is_sound(const struct patched_entry *entry, const struct object_info *info)
{
    const struct arch_patch *patch = &entry->patch;
    const struct wire_entry *call = &entry->call;
    return arch_patch_is_sound(patch) && is_argument(call->block) && is_argument(call->size) &&
           is_argument(call->count) && is_argument(call->result) &&
           span_holds(info->text, info->bias + patch->function, patch->prologue_size) &&
           (patch->relay == 0 || span_holds(info->text, info->bias + patch->relay, ARCH_JUMP_SIZE));
}

/* The plan is in shared memory, so it is checked only once it has been copied. */
static bool link_entries(struct patched_object *patched, const struct object_info *info,
                         const struct wire_plan *plan, uintptr_t values[LINK_COUNT])
{
    const struct wire_entry *calls = (const struct wire_entry *)(plan + 1);
    const struct arch_patch *patches = (const struct arch_patch *)(calls + patched->count);
    for (uint32_t i = 0; i < patched->count; i++) {
        struct patched_entry *entry = &patched->entries[i];
        *entry = (struct patched_entry){.call = calls[i], .object = patched, .patch = patches[i]};
        if (!is_sound(entry, info))
            return false;
        entry->call.helper += entry->call.helper != 0 ? patched->bias : 0;
        entry->original = trampoline_of(entry) + entry->patch.original;
        values[LINK_ENTRY] = (uintptr_t)entry;
        entry->is_linked = arch_patch_fits(&entry->patch, patched->bias) &&
                           arch_patch_link(&entry->patch, values, trampoline_of(entry));
    }
    return true;
}

struct patched_object *patches_prepare(const struct object *object, const struct wire_plan *plan,
                                       size_t size, const void *filter, void (*gate)(void))
{
    static int made;
    const struct object_info *info = &object->file->info;
    size_t count = plan->count;
    if (count == 0 || made == MAX_OBJECTS || !info->has_headers ||
        sizeof *plan + count * (sizeof(struct wire_entry) + sizeof(struct arch_patch)) > size)
        return NULL;
    size_t data_size = sizeof(struct patched_object) + count * sizeof(struct patched_entry);
    size_t code_size = page_of(count * ARCH_TRAMPOLINE_SIZE + arch_page_size() - 1);
    struct patched_object *patched = kernel_map(data_size);
    if (patched == NULL)
        return NULL;
    *patched = (struct patched_object){.next = newest,
                                       .bias = info->bias,
                                       .serial = object->serial,
                                       .is_live = plan->others_run,
                                       .outcome = plan->outcome,
                                       .trampolines = map_near(info, code_size),
                                       .count = (uint32_t)count};
    uintptr_t values[LINK_COUNT] = {[LINK_OBJECT] = info->bias,
                                    [LINK_COUNTDOWN] = (uintptr_t)thread_countdown_offset(),
                                    [LINK_FILTER] = (uintptr_t)filter,
                                    [LINK_GATE] = (uintptr_t)gate};
    if (patched->trampolines != NULL && link_entries(patched, info, plan, values) &&
        KERNEL(mprotect, patched->trampolines, code_size, PROT_READ | PROT_EXEC) == 0) {
        made++;
        newest = patched;
        return patched;
    }
    if (patched->trampolines != NULL)
        KERNEL(munmap, patched->trampolines, code_size);
    KERNEL(munmap, patched, data_size);
    return NULL;
}

/* Whether its code is as the agent left it, or as it was before. */
static bool is_recognized(const struct patched_entry *entry)
{
    const struct arch_patch *patch = &entry->patch;
    uintptr_t bias = entry->object->bias;
    return entry->is_linked &&
           (arch_patch_is_applied(patch, bias, trampoline_of(entry)) ||
            memcmp((void *)(bias + patch->function), patch->prologue, patch->prologue_size) == 0);
}

struct patched_object *patches_of(const struct object *object)
{
    for (struct patched_object *patched = newest; patched != NULL; patched = patched->next)
        if (patched->bias == object->bias && patched->serial == object->serial)
            return patched;
    return NULL;
}

void patches_forget(uintptr_t bias)
{
    for (struct patched_object *patched = newest; patched != NULL; patched = patched->next)
        if (patched->bias == bias)
            patched->serial = 0;
}

static void close_pages(struct span *open)
{
    if (open->end != 0)
        KERNEL(mprotect, open->start, open->end - open->start, PROT_READ | PROT_EXEC);
    *open = (struct span){0};
}

/* The code stays executable, since other threads may be in it. */
static bool open_pages(struct span *open, const struct patched_entry *entry)
{
    const struct arch_patch *patch = &entry->patch;
    uintptr_t site = patch->function + patch->site, relay = patch->relay ? patch->relay : site;
    uintptr_t start = page_of(entry->object->bias + (relay < site ? relay : site));
    uintptr_t last = entry->object->bias + (relay < site ? site : relay) + ARCH_JUMP_SIZE - 1;
    size_t size = page_of(last) + arch_page_size() - start;
    if (span_holds(*open, start, size))
        return true;
    close_pages(open);
    if (KERNEL(mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    *open = (struct span){start, start + size};
    return true;
}

uint32_t patches_apply(struct patched_object *patched)
{
    uint32_t failures = 0;
    struct span open = {0};
    for (struct patched_entry *entry = patched->entries; entry < patched->entries + patched->count;
         entry++) {
        if (!is_recognized(entry))
            failures |= PLAN_CODE_CHANGED;
        else if (arch_patch_is_applied(&entry->patch, patched->bias, trampoline_of(entry)))
            continue;
        else if (!open_pages(&open, entry))
            failures |= PLAN_FORBIDDEN;
        else
            arch_patch_apply(&entry->patch, patched->bias, trampoline_of(entry));
    }
    close_pages(&open);
    patched->sees_frees = failures == 0 && !(patched->outcome & PLAN_MISSES_FREES);
    return failures;
}

void patches_undo_all(void)
{
    for (struct patched_object *patched = newest; patched != NULL; patched = patched->next) {
        struct object object;
        struct span open = {0};
        patched->sees_frees = false;
        if (!object_find(patched->bias + patched->entries[0].patch.function, &object) ||
            object.serial != patched->serial || !patched->is_live)
            continue;
        for (uint32_t i = 0; i < patched->count; i++) {
            const struct patched_entry *entry = &patched->entries[i];
            if (is_recognized(entry) && open_pages(&open, entry))
                arch_patch_undo(&entry->patch, patched->bias, trampoline_of(entry));
        }
        close_pages(&open);
    }
}

SAMPLE_PATH uintptr_t patches_origin(uintptr_t address)
{
    for (const struct patched_object *patched = newest; patched != NULL; patched = patched->next) {
        size_t at = address - (uintptr_t)patched->trampolines;
        if (at >= (size_t)patched->count * ARCH_TRAMPOLINE_SIZE)
            continue;
        const struct arch_patch *patch = &patched->entries[at / ARCH_TRAMPOLINE_SIZE].patch;
        return patched->bias + patch->function + patch->origin[at % ARCH_TRAMPOLINE_SIZE];
    }
    return address;
}
