/* code_table.h: the names that a runtime has given to ranges of addresses, with when it did so.
 *
 * "When" is any number that grows: a time, or a position in a file. Empty when zeroed. One thread
 * at a time; not signal-safe.
 */
#ifndef SONDE_SYMBOLS_GENERATED_CODE_TABLE_H
#define SONDE_SYMBOLS_GENERATED_CODE_TABLE_H

#include "base/intern.h"
#include "base/map.h"
#include "symbols/common/module.h"

enum { CODE_TABLE_MAX_BYTES = 128 << 20, CODE_TABLE_MAX_NAME = 1024 };

struct code_entry {
    uint64_t start;
    int64_t when;
    uint32_t size;
    uint32_t name, file; /* In `texts`. */
    int32_t line;
    uint32_t older; /* The one before in its bucket, plus 1. */
};

struct code_table {
    VEC(struct code_entry) entries;
    struct intern texts;
    struct map buckets; /* The newest entry, plus 1, by the order of its size and its start. */
    uint64_t orders;    /* A bit for each in use. */
    bool is_full;       /* Entries were left out, so no later name is known. */
};

/* `function.name` is as the runtime wrote it, and loses its marks of tiers. An empty range or name
 * is ignored, and so is a range of 4 GB or more. */
void code_table_add(struct code_table *table, uint64_t start, uint64_t size, int64_t when,
                    struct symbol_frame function);

/* The entry that an address had at `when`, or NULL. With `is_later`, the first that it got after.
 */
const struct code_entry *code_table_find(const struct code_table *table, uint64_t address,
                                         int64_t when, bool is_later);

/* Its text lasts as long as the table. */
struct symbol_frame code_table_function(const struct code_table *table,
                                        const struct code_entry *entry);

/* Leaves it empty. */
void code_table_free(struct code_table *table);

#endif
