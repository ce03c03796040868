#include "inspect/leaks/snapshot.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { WORD = sizeof(uint64_t) };

const struct snapshot_run *snapshot_run_from(const struct snapshot *snapshot, uint64_t address)
{
    size_t low = 0;
    for (size_t high = snapshot->runs.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (snapshot->runs.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low == 0 ? snapshot->runs.items : &snapshot->runs.items[low];
}

static const struct snapshot_run *run_from(const struct snapshot *snapshot, uint64_t address)
{
    size_t count = snapshot->runs.count;
    return count > 0 && address < snapshot->runs.items[count - 1].end
               ? snapshot_run_from(snapshot, address)
               : NULL;
}

bool snapshot_next_part(const struct snapshot *snapshot, uint64_t end, struct snapshot_run *part)
{
    if (part->end >= (end &= -(uint64_t)WORD))
        return false;
    uint64_t start = (part->end + WORD - 1) & -(uint64_t)WORD;
    const struct snapshot_run *run = run_from(snapshot, start);
    if (run == NULL || MAX(start, run->start) >= end)
        return false;
    part->start = MAX(start, run->start);
    part->end = MIN(end, run->end);
    part->words = run->words + (part->start - run->start) / WORD;
    return true;
}

uint64_t *snapshot_view(const struct snapshot *snapshot, uint64_t address, size_t size)
{
    const struct snapshot_run *run = address % WORD == 0 ? run_from(snapshot, address) : NULL;
    return run != NULL && span_holds((struct span){run->start, run->end}, address, size)
               ? run->words + (address - run->start) / WORD
               : NULL;
}

uint64_t snapshot_word(const struct snapshot *snapshot, uint64_t address)
{
    const uint64_t *word = snapshot_view(snapshot, address, WORD);
    return word != NULL ? *word : 0;
}

bool snapshot_read(void *snapshot, uint64_t address, void *out, size_t size)
{
    const uint64_t *whole = snapshot_view(snapshot, address, size);
    struct span range = {address, address + size};
    if (whole != NULL) {
        memcpy(out, whole, size);
        return true;
    }
    if (address % WORD != 0 || !snapshot_is_mapped(snapshot, range))
        return false;
    memset(out, 0, size);
    SNAPSHOT_EACH(part, snapshot, range)
    memcpy((char *)out + (part.start - address), part.words, part.end - part.start);
    return true;
}

void snapshot_erase(struct snapshot *snapshot, struct span range)
{
    SNAPSHOT_EACH(part, snapshot, range)
    memset(part.words, 0, part.end - part.start);
}

bool snapshot_is_mapped(const struct snapshot *snapshot, struct span range)
{
    return proc_map_holds(&snapshot->map, range.start, range.end);
}

void snapshot_free(struct snapshot *snapshot)
{
    proc_map_free(&snapshot->map);
    VEC_FREE(&snapshot->runs);
    paused_threads_free(&snapshot->threads);
    VEC_FREE(&snapshot->kernel_pointers);
    warnings_free(&snapshot->doubts);
    if (snapshot->memory != NULL)
        munmap(snapshot->memory, snapshot->memory_size);
    *snapshot = (struct snapshot){0};
}
