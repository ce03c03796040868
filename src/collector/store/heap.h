/* heap.h: follows blocks and resources from their birth to their end, across forks.
 *
 * A block is counted once, in the process that allocated it; a fork's copy is not. When a process
 * ends, each block passes to a fork that still has it, and otherwise stops being live. What an
 * exit leaves is remembered for a few seconds. A record costs amortized constant
 * time, `peak` and `growth` included, and a fork copies nothing.
 *
 * Past `record_limit`, small blocks of one row are grouped, and one of each group, drawn by weight,
 * stands for it from then on. No total changes, and a row whose blocks are all freed still comes
 * to 0; in between, what is live is an unbiased estimate. Without that, `heap-rate=1` would have to
 * break `memory-limit`, or else stop following blocks and miss the leak that it was set to find.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_HEAP_H
#define SONDE_COLLECTOR_STORE_HEAP_H

#include "base/clock.h"
#include "base/map.h"
#include "collector/store/sample_tables.h"

#define LIVE_AT_EXIT_NS (5 * NS_PER_S)

struct heap_block {
    struct sample_sum weight;
    uint32_t row;  /* When unused: the next unused block's index + 1. */
    uint32_t born; /* The serial of its owner's last fork before it. */
    enum kind_id kind;
    bool is_used;
};

/* A row's live values at the peak are saved only when they next change. */
struct heap_history {
    struct sample_sum at_peak, growth;
    uint64_t peak_serial; /* Of the peak that `at_peak` belongs to. */
};

struct live_at_exit {
    struct sample_sum weight;
    int64_t end_ns;
    uint32_t row;
    enum kind_id kind;
};

/* Start with all but `samples` zeroed. */
struct heap {
    struct sample_tables *samples;
    double live, peak; /* Bytes. */
    uint64_t peak_serial;
    VEC(struct heap_history) history; /* By row of KIND_HEAP. */
    VEC(struct heap_block) blocks;
    uint32_t first_unused;            /* Its index + 1. */
    VEC(struct live_at_exit) at_exit; /* Oldest first. */
    uint32_t merges;                  /* How often rows have moved. */
    struct map owners;                /* Keyed by their addresses. */
    size_t records, record_limit; /* Of live blocks and of forks' freed copies; 0 is no limit. */
    size_t records_after_coalescing;
    uint64_t joins; /* How often two blocks became one. */
};

struct process_heap;

/* What one sampled block of this size stands for, by Go's rule. */
struct sample_sum heap_unsample(uint64_t size, uint64_t rate);

/* A process, with its labels. `parent` may be NULL; `fork_serial` is of the fork that made it. */
struct process_heap *process_heap_create(struct heap *heap, uint32_t pid, uint32_t name,
                                         struct process_heap *parent, uint32_t fork_serial);

void heap_note_fork(struct process_heap *owner, uint32_t serial);

/* Destroys the owner. With `has_exited` false, as after an exec, its blocks just vanish. */
void process_heap_end(struct heap *heap, struct process_heap *owner, bool has_exited,
                      int64_t end_ns);

/* `kind` is KIND_HEAP or KIND_RESOURCE. An older block at this address is freed. One at address 0
 * counts as allocated, but never as live. */
void heap_allocate(struct heap *heap, struct process_heap *owner, enum kind_id kind,
                   uint64_t address, const struct sample_key *key, struct sample_sum weight);
void heap_release(struct heap *heap, struct process_heap *owner, uint32_t tid, uint64_t address);

/* Adds bytes to a live block of the heap, and to all that it stands for. */
void heap_widen(struct heap *heap, struct process_heap *owner, uint64_t address, uint64_t bytes);

/* For an owner whose frees are no longer seen. Its blocks stop being live, and later ones never
 * are, but for those that the program reports itself. */
void heap_stop_following(struct heap *heap, struct process_heap *owner);

/* Takes back the thread's last release. */
void heap_unrelease(struct heap *heap, struct process_heap *owner, uint32_t tid, uint64_t address);

struct heap_block_copy {
    uint64_t key, size;
    double bytes; /* That it stands for. */
    uint32_t stack;
};

typedef VEC(struct heap_block_copy) heap_block_list;

/* Appends the live blocks of KIND_HEAP that count in this process, in no order. */
void heap_copy_blocks(const struct heap *heap, const struct process_heap *owner,
                      heap_block_list *blocks);

/* Visits the live blocks of KIND_HEAP that the process has, those from before its fork included. */
void heap_visit_blocks(const struct heap *heap, const struct process_heap *owner,
                       void (*visit)(void *context, uint64_t key, const struct heap_block *block),
                       void *context);

/* For a row of KIND_HEAP. */
struct sample_sum heap_at_peak(const struct heap *heap, uint32_t row);

/* Forgets what exits left, if it is too old at `now_ns`. */
void heap_expire_at_exit(struct heap *heap, int64_t now_ns);

/* sample_table_merge_rows, for any kind, keeping blocks and history with their rows. */
void heap_merge_rows(struct heap *heap, enum kind_id kind);

/* Every owner must have ended. */
void heap_free(struct heap *heap);

#endif
