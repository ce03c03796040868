/* leak_check.h: tells the blocks of a snapshot that are lost from those that are kept, and by whom.
 *
 * Every word outside the allocators' free memory is taken for a pointer if it could be one. A block
 * is lost only if no such word leads to it, in plain or in any disguise that is tried. Nothing in
 * the snapshot is trusted. Any thread; not signal-safe.
 */
#ifndef SONDE_INSPECT_LEAKS_LEAK_CHECK_H
#define SONDE_INSPECT_LEAKS_LEAK_CHECK_H

#include "inspect/leaks/blocks.h"
#include "inspect/leaks/owners.h"
#include "inspect/remote_unwind.h"

#define LEAK_NOT_SAMPLED UINT32_MAX

/* A block that the heap profile has. */
struct leak_sample {
    uint64_t address, size;
    double weight;       /* How many blocks it stands for. */
    uint32_t stack, row; /* The caller's ids. Equal rows have equal stacks. */
    bool is_custom;      /* It is not from malloc, and counts only if it is one of Python's. */
};

struct leak_question {
    struct snapshot *snapshot;       /* It is changed. */
    VEC(struct leak_sample) samples; /* They are reordered. */
    bool may_have_stale_samples;     /* Some may have been freed. */
    /* By address. Each range ends with the module's variables. */
    VEC(struct remote_module) modules;
    pid_t exiting_tid;   /* A thread that is inside exit(), or 0. */
    uint64_t most_bytes; /* For the lists of blocks. */
};

/* Some of the blocks of one node. A node's total is counted, and its samples divide that. */
struct leak_share {
    enum block_verdict verdict;
    uint32_t node;
    uint32_t row; /* Or LEAK_NOT_SAMPLED. */
    int64_t objects, bytes;
};

/* Empty when zeroed. */
struct leak_answer {
    struct owner_tree owners;
    VEC(struct leak_share) shares; /* By node. */
    uint64_t unlisted_bytes; /* Of pages with data, outside known heaps, stacks and variables. */
    uint64_t damaged_bytes;  /* Of glibc's heaps whose chunks could not be followed. */
    bool has_lone_samples;   /* Some samples lie in no listed block, and stand for others. */
};

/* Fills a zeroed answer, which the caller frees even on failure. It fails only for want of room. */
bool leak_check(struct leak_question *question, struct leak_answer *answer, struct error *err);

void leak_answer_free(struct leak_answer *answer);

/* The module whose range holds `address`, or NULL. */
const struct remote_module *leak_find_module(const struct leak_question *question,
                                             uint64_t address);

#endif
