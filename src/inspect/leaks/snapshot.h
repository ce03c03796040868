/* snapshot.h: all that can hold a process's pointers, as it was at one moment.
 *
 * That is its private memory, the shared memory that it can write, its threads' registers, and what
 * the kernel keeps for it. A page that was not copied reads as zeros. The copy is the reader's own,
 * to erase what should not count. One thread for each snapshot; not signal-safe.
 */
#ifndef SONDE_INSPECT_LEAKS_SNAPSHOT_H
#define SONDE_INSPECT_LEAKS_SNAPSHOT_H

#include "base/proc.h"
#include "base/warnings.h"
#include "inspect/leaks/pause.h"
#include "unwind/span.h"

typedef VEC(struct span) span_list;

/* Whole pages. */
struct snapshot_run {
    uint64_t start, end;
    uint64_t *words;
};

struct kernel_pointer {
    uint64_t value;
    const char *holder; /* Such as "[epoll]". */
};

/* Empty when zeroed. */
struct snapshot {
    pid_t tid; /* Of a thread through which its constants and code can still be read; or 0. */
    struct proc_map map;
    VEC(struct snapshot_run) runs; /* By address; no two touch. */
    paused_threads threads;
    VEC(struct kernel_pointer) kernel_pointers;
    struct warnings doubts;       /* Each says why any block may have a pointer that is not here. */
    uint64_t unread_shared_bytes; /* Of mappings' pages that this process has not touched. */
    uint64_t random_bytes; /* The address of those that the kernel gave it at its start, or 0. */
    int64_t paused_ns;
    void *memory; /* Of the runs, from mmap; or NULL. */
    size_t memory_size;
};

/* The first run that ends above `address`, which may be the end of the list. */
const struct snapshot_run *snapshot_run_from(const struct snapshot *snapshot, uint64_t address);

/* Loops with `part` set to each copied piece of `range`, cut to whole words. */
#define SNAPSHOT_EACH(part, snapshot, range)                                                       \
    for (struct snapshot_run part = {.end = (range).start};                                        \
         snapshot_next_part(snapshot, (range).end, &(part));)
bool snapshot_next_part(const struct snapshot *snapshot, uint64_t end, struct snapshot_run *part);

static inline size_t snapshot_word_count(const struct snapshot_run *run)
{
    return (run->end - run->start) / sizeof *run->words;
}

/* The words from an aligned address on, if `size` bytes there were copied; else NULL. */
uint64_t *snapshot_view(const struct snapshot *snapshot, uint64_t address, size_t size);

/* The aligned word at `address`, or 0. */
uint64_t snapshot_word(const struct snapshot *snapshot, uint64_t address);

/* For a glibc_reader. It fails unless the address is aligned. */
bool snapshot_read(void *snapshot, uint64_t address, void *out, size_t size);

void snapshot_erase(struct snapshot *snapshot, struct span range);

/* Whether every byte of a range that is not empty lies in some mapping. */
bool snapshot_is_mapped(const struct snapshot *snapshot, struct span range);

void snapshot_free(struct snapshot *snapshot);

#endif
