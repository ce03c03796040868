/* code_table_checks.h: what must hold for whatever a perf map or a jitdump file has listed. */
#ifndef SONDE_FUZZ_CODE_TABLE_CHECKS_H
#define SONDE_FUZZ_CODE_TABLE_CHECKS_H

#include <string.h>

#include "symbols/generated/code_table.h"

/* Frees the table. */
static inline int check_code_table(struct code_table *table)
{
    VEC_EACH (entry, &table->entries) {
        const struct code_entry *found = code_table_find(table, entry->start, INT64_MAX, false);
        struct symbol_frame function = code_table_function(table, entry);
        if (found < entry || strchr(function.name, '\n') != NULL ||
            strlen(function.name) >= CODE_TABLE_MAX_NAME)
            abort();
        code_table_find(table, entry->start + entry->size - 1, entry->when, true);
    }
    code_table_free(table);
    return 0;
}

#endif
