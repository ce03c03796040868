/* sample_table.h: the samples of one profile, by stack and labels.
 *
 * Values are already unsampled, and so fractional. Rows keep their index until the table is
 * rebuilt. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_SAMPLE_TABLE_H
#define SONDE_COLLECTOR_STORE_SAMPLE_TABLE_H

#include <math.h>
#include <stdint.h>

#include "base/memory.h"
#include "tables/kinds.h"

/* Ids are the dictionary's. It has no padding, so it can be hashed whole. */
struct sample_key {
    uint32_t stack, labels;
    uint32_t thread, process; /* Their names. */
    uint32_t pid;
    union {
        uint32_t state;    /* Text: what a thread was doing, in `wall`, `threads` and `block`. */
        uint32_t resource; /* Text: the name of the program's own profile. */
    };
    uint32_t reason;      /* A wire_reason, for `mutex` and `block`. */
    uint32_t futex_stack; /* Of a futex's waiter, which decides whether it is a lock; else 0. */
    union {
        uint64_t size; /* Of a block of the heap. */
        uint64_t lock; /* In every other kind: from process_locate, or 0. */
    };
};

struct sample_sum {
    double count, amount;
};

struct sample_row {
    struct sample_key key;
    struct sample_sum total; /* Only ever added to. */
    struct sample_sum live;  /* Of blocks and resources. */
};

struct sample_table {
    VEC(struct sample_row) rows;
    uint32_t *slots; /* A row's index + 1, or 0 when free. */
    size_t capacity;
};

/* The index of the key's row, added with zeros if absent. */
uint32_t sample_table_find(struct sample_table *table, const struct sample_key *key);

/* Adds a row's values to the row with its key, and returns that one's index. */
uint32_t sample_table_add_row(struct sample_table *table, const struct sample_row *row);

/* Rebuilds a table after its keys were edited in place, merging those that are now equal.
 * Returns each old row's new index; release that with free(). */
uint32_t *sample_table_merge_rows(struct sample_table *table);

size_t sample_table_bytes(const struct sample_table *table);

/* Frees the rows and leaves the table empty. */
void sample_table_clear(struct sample_table *table);

static inline void sample_sum_add(struct sample_sum *sum, struct sample_sum more)
{
    sum->count += more.count;
    sum->amount += more.amount;
}

/* A weighted sum as an integer: toward zero, and with room left for more sums. */
static inline int64_t whole_number(double value)
{
    return (int64_t)fmax(-0x1p62, fmin(value, 0x1p62));
}

#endif
