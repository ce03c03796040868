/* A thread's block holds a guard, the stack, and then the thread-local variables and the descriptor
 * in an order that depends on the processor. The thread pointer is between those two. */
#include "inspect/leaks/descriptors.h"

#include <sys/param.h>

#include "arch/pointers.h"

enum {
    WORD = sizeof(uint64_t),
    SEARCHED_SIZE = DESCRIPTOR_SIZE * 3 / 4,
    LARGEST_STORAGE = 64 << 20,
    MOST_MODULES = 4096,
    MOST_ABOVE = ARCH_STORAGE_IS_ABOVE_THREAD ? LARGEST_STORAGE : 2 * ARCH_SMALLEST_PAGE,
    FIRST_THREADS_SPARE = 4096, /* For the last module, whose size is not known. */
};

/* The descriptor has the start and the size of the block, and then the size of the guard. Returns
 * the block without that. */
static struct span find_block(const struct snapshot *snapshot, uint64_t descriptor,
                              bool needs_guard)
{
    const uint64_t *words = snapshot_view(snapshot, descriptor, SEARCHED_SIZE);
    for (size_t i = 0; words != NULL && i + 2 < SEARCHED_SIZE / WORD; i++) {
        uint64_t start = words[i], end = start + words[i + 1], guard = words[i + 2];
        if (start != 0 && start < descriptor && end > descriptor &&
            end - descriptor <= MOST_ABOVE && guard < descriptor - start &&
            guard % ARCH_SMALLEST_PAGE == 0 && (guard > 0 || !needs_guard) &&
            (!ARCH_STORAGE_IS_ABOVE_THREAD || (start | end) % ARCH_DESCRIPTOR_ALIGNMENT == 0))
            return (struct span){start + guard, end};
    }
    return (struct span){0};
}

struct span thread_stack(const struct snapshot *snapshot, uint64_t pointer)
{
    struct span block = find_block(snapshot, pointer - ARCH_DESCRIPTOR_BELOW, false);
    return (struct span){block.start, block.end != 0 ? pointer - ARCH_DESCRIPTOR_BELOW : 0};
}

/* From the lowest to the highest start of a module's variables, of those within `bounds`. */
static struct span module_starts(const struct snapshot *snapshot, uint64_t pointer,
                                 struct span bounds)
{
    struct span starts = {pointer, pointer};
    uint64_t modules = snapshot_word(snapshot, pointer + ARCH_MODULES_AT);
    uint64_t count = snapshot_word(snapshot, modules - 2 * (uint64_t)WORD);
    for (uint64_t i = 1; i <= MIN(count, MOST_MODULES); i++) {
        uint64_t start = snapshot_word(snapshot, modules + i * 2 * WORD);
        if (span_holds(bounds, start, 1))
            starts = (struct span){MIN(starts.start, start), MAX(starts.end, start)};
    }
    return starts;
}

struct span thread_storage(const struct snapshot *snapshot, uint64_t pointer)
{
    const struct proc_mapping *mapping = proc_map_find(&snapshot->map, pointer);
    if (mapping == NULL)
        return (struct span){0};
    if (!ARCH_STORAGE_IS_ABOVE_THREAD) {
        struct span below = {pointer - MIN(pointer - mapping->start, LARGEST_STORAGE), pointer};
        return snapshot_word(snapshot, pointer) == pointer
                   ? (struct span){module_starts(snapshot, pointer, below).start,
                                   MIN(pointer + DESCRIPTOR_SIZE, mapping->end)}
                   : (struct span){0};
    }
    uint64_t descriptor = pointer - ARCH_DESCRIPTOR_BELOW;
    uint64_t end = find_block(snapshot, descriptor, false).end;
    if (end != 0)
        return (struct span){descriptor, end};
    struct span above = {pointer, MIN(pointer + LARGEST_STORAGE, mapping->end)};
    end = module_starts(snapshot, pointer, above).end;
    return end > pointer ? (struct span){descriptor, MIN(end + FIRST_THREADS_SPARE, mapping->end)}
                         : (struct span){0};
}

struct span ended_thread_stack(const struct snapshot *snapshot, uint64_t descriptor,
                               struct span *storage)
{
    struct span block = find_block(snapshot, descriptor, true);
    *storage = (struct span){0};
    /* The descriptor's size differs between versions. The table of modules shows where it ends. */
    for (uint64_t pointer = descriptor + ARCH_DESCRIPTOR_BELOW;
         ARCH_STORAGE_IS_ABOVE_THREAD && pointer < MIN(descriptor + DESCRIPTOR_SIZE, block.end) &&
         storage->end == 0;
         pointer += ARCH_DESCRIPTOR_ALIGNMENT)
        if (module_starts(snapshot, pointer, (struct span){pointer, block.end}).end > pointer)
            *storage = (struct span){pointer + 2 * (uint64_t)WORD, block.end};
    return (struct span){block.start, block.end != 0 ? descriptor : 0};
}
