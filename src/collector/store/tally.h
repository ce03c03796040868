/* tally.h: the counters of one profile, by stack and labels.
 *
 * Values are already unsampled, and so fractional. Rows keep their index until the tally is
 * rebuilt. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_TALLY_H
#define SONDE_COLLECTOR_STORE_TALLY_H

#include <stdint.h>

#include "base/memory.h"
#include "tables/kinds.h"

/* Ids are the catalog's. It has no padding, so it can be hashed whole. */
struct tally_key {
    uint32_t stack, labels;
    uint32_t thread, process; /* Their names. */
    uint32_t pid;
    uint32_t word;        /* Text: the `state` of a wall sample, or the name of a resource. */
    uint32_t reason;      /* A wire_reason, for `mutex` and `block`. */
    uint32_t futex_stack; /* Of a futex's waiter, which decides whether it is a lock; else 0. */
    uint64_t detail;      /* A block's size, a lock (see process_locate), or 0. */
};

struct tally_pair {
    double count, amount;
};

struct tally_row {
    struct tally_key key;
    struct tally_pair total; /* Only ever added to. */
    struct tally_pair live;  /* Of blocks and resources. */
};

struct tally {
    VEC(struct tally_row) rows;
    uint32_t *slots; /* A row's index + 1, or 0 when free. */
    size_t capacity;
};

/* The index of the key's row, added with zeros if absent. */
uint32_t tally_find(struct tally *tally, const struct tally_key *key);

/* Adds a row's values to the row with its key, and returns that one's index. */
uint32_t tally_add_row(struct tally *tally, const struct tally_row *row);

/* Rebuilds a tally after its keys were edited in place, merging those that are now equal.
 * Returns each old row's new index; release that with free(). */
uint32_t *tally_merge_rows(struct tally *tally);

size_t tally_bytes(const struct tally *tally);

/* Frees the rows and leaves the tally empty. */
void tally_clear(struct tally *tally);

static inline void tally_pair_add(struct tally_pair *sum, struct tally_pair more)
{
    sum->count += more.count;
    sum->amount += more.amount;
}

#endif
