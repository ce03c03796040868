/* heap.h: follows blocks and resources from their birth to their end, across forks.
 *
 * A block is counted once, in the process that allocated it; a fork's copy is not. When a process
 * ends, each block passes to a fork that still has it, and otherwise stops being live. What an
 * exit leaves is remembered for a few seconds, as remains. A record costs amortized constant
 * time, `peak` and `growth` included, and a fork copies nothing.
 *
 * Past `record_limit`, small blocks of one row are grouped, and one of each group, drawn by weight,
 * stands for it from then on. No total changes, and a row whose blocks are all freed still comes
 * to 0; in between, what is live is an unbiased estimate.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_HEAP_H
#define SONDE_COLLECTOR_STORE_HEAP_H

#include "base/clock.h"
#include "base/map.h"
#include "collector/store/counters.h"

#define HEAP_REMAINS_NS (5 * NS_PER_S)

struct heap_block {
    struct tally_pair weight;
    uint32_t row;  /* When unused: the next unused block's index + 1. */
    uint32_t born; /* The serial of its owner's last fork before it. */
    enum tally_kind kind;
    bool is_used;
};

/* A row's live values at the peak are saved only when they next change. */
struct heap_history {
    struct tally_pair at_peak, growth;
    uint64_t peak_serial; /* Of the peak that `at_peak` belongs to. */
};

struct heap_remains {
    struct tally_pair weight;
    int64_t end_ns;
    uint32_t row;
    enum tally_kind kind;
};

/* Start with all but `counters` zeroed. */
struct heap {
    struct counters *counters;
    double live, peak; /* Bytes. */
    uint64_t peak_serial;
    VEC(struct heap_history) history; /* By row of TALLY_HEAP. */
    VEC(struct heap_block) blocks;
    uint32_t first_unused;            /* Its index + 1. */
    VEC(struct heap_remains) remains; /* Oldest first. */
    uint32_t merges;                  /* How often rows have moved. */
    struct map owners;                /* Keyed by their addresses. */
    size_t records, record_limit; /* Of live blocks and of forks' freed copies; 0 is no limit. */
    size_t records_after_thinning;
    uint64_t joins; /* How often two blocks became one. */
};

struct heap_owner;

/* What one sampled block of this size stands for, by Go's rule. */
struct tally_pair heap_unsample(uint64_t size, uint64_t rate);

/* A process, with its labels. `parent` may be NULL; `fork_serial` is of the fork that made it. */
struct heap_owner *heap_owner_create(uint32_t pid, uint32_t name, struct heap_owner *parent,
                                     uint32_t fork_serial);

void heap_note_fork(struct heap_owner *owner, uint32_t serial);

/* Destroys the owner. With `leaves_remains` false, as after an exec, its blocks just vanish. */
void heap_owner_end(struct heap *heap, struct heap_owner *owner, bool leaves_remains,
                    int64_t end_ns);

/* `kind` is TALLY_HEAP or TALLY_RESOURCES. An older block at this address is freed. */
void heap_allocate(struct heap *heap, struct heap_owner *owner, enum tally_kind kind,
                   uint64_t address, const struct tally_key *key, struct tally_pair weight);
void heap_release(struct heap *heap, struct heap_owner *owner, uint32_t tid, uint64_t address);

/* Takes back the thread's last release. */
void heap_unrelease(struct heap *heap, struct heap_owner *owner, uint32_t tid, uint64_t address);

/* For a row of TALLY_HEAP. */
struct tally_pair heap_at_peak(const struct heap *heap, uint32_t row);
struct tally_pair heap_growth(const struct heap *heap, uint32_t row);

/* Forgets the remains that are too old at `now_ns`. */
void heap_expire_remains(struct heap *heap, int64_t now_ns);

/* tally_merge_rows, for any kind, keeping blocks and history with their rows. */
void heap_merge_rows(struct heap *heap, enum tally_kind kind);

/* Every owner must have ended. */
void heap_free(struct heap *heap);

#endif
