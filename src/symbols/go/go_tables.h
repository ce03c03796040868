/* go_tables.h: the tables that Go's runtime reads for its own tracebacks, from Go 1.18 on.
 * Stripping leaves them in. They are read in place, and nothing in them is trusted.
 * One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_GO_GO_TABLES_H
#define SONDE_SYMBOLS_GO_GO_TABLES_H

#include "symbols/common/bytes.h"
#include "symbols/elf/elf_file.h"

/* Points into the file. Each part runs on to the end of its segment. Empty when zeroed. */
struct go_tables {
    uint64_t function_count;
    uint64_t text; /* The address that functions are counted from. */
    unsigned instruction_size;
    bool has_start_lines; /* The layout of Go 1.20 and later. */
    struct byte_reader names, units, files, values, functions;
    struct byte_reader function_data; /* Empty if inlined calls cannot be told. */
};

enum go_function_flag { GO_STARTS_STACK = 1, GO_WRITES_SP = 2 };

struct go_function {
    uint64_t start, end; /* `end` is outside, after any padding. */
    uint32_t name, unit, flags;
    int32_t start_line;
    uint32_t sp_table, file_table, line_table, inline_table; /* In `values`; 0 if absent. */
    uint32_t inlined_calls;                                  /* In `function_data`. */
};

/* Not terminated. */
struct go_text {
    const char *data;
    size_t size;
};

struct go_frame {
    struct go_text name, file;
    int32_t line, start_line; /* 0 when unknown. */
};

/* Addresses over which a table has one value. */
struct go_run {
    uint64_t start, end;
    int32_t value;
};

enum { GO_DEEPEST_INLINING = 128 };

/* Finds the tables, with or without section headers. Leaves them empty if there are none. */
void go_tables_find(const struct elf_file *file, struct go_tables *tables);

/* The function at `index`, in order of address. False if its entry is damaged. */
bool go_function_at(const struct go_tables *tables, uint64_t index, struct go_function *function);

/* The function that holds `address`. False for padding, and for code that has no entry. */
bool go_function_find(const struct go_tables *tables, uint64_t address,
                      struct go_function *function);

/* The run of the function's `table` that holds `address`. False if there is none. */
bool go_run_find(const struct go_tables *tables, const struct go_function *function, uint32_t table,
                 uint64_t address, struct go_run *run);

/* Empty if it is damaged. */
struct go_text go_function_name(const struct go_tables *tables, const struct go_function *function);

/* Whether `function_data` has a sound entry for the first call that was inlined in `function`. */
bool go_has_inlined_call(const struct go_tables *tables, const struct go_function *function);

/* Fills in the functions at `address`, innermost first. Returns how many: 0 if it is not Go's. */
size_t go_lookup(const struct go_tables *tables, uint64_t address,
                 struct go_frame frames[GO_DEEPEST_INLINING]);

/* The bytes from `offset` on; failed if it is outside. */
static inline struct byte_reader go_bytes_from(struct byte_reader bytes, uint64_t offset)
{
    bytes_take(&bytes, offset);
    return bytes;
}

#endif
