/* shared_tables.h: puts unwind tables where an agent can attach them (wire/tables.h).
 *
 * The shared memory is readable by the process's user alone, and is already marked for removal,
 * so it goes with its last user. Empty when zeroed. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_SHARED_TABLES_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_SHARED_TABLES_H

#include <pthread.h>

#include "symbols/symbols.h"

struct shared_table {
    struct symbol_module *symbols;
    uid_t user;
    bool is_final; /* Debug files were sought too. */
    int id;        /* Or -1. */
    void *memory;
};

/* Only the latest are kept, since the whole machine has but a few thousand ids. */
struct shared_tables {
    pthread_mutex_t lock;
    struct shared_table latest[64];
    size_t count;
};

enum share_result { SHARE_LATER, SHARE_NONE, SHARE_DONE };

/* Sets `*id` to shared memory with the object's spare tables for that process, or to -1. Debug
 * files are sought only if `is_asked`. */
enum share_result shared_tables_add(struct shared_tables *tables, struct symbol_module *symbols,
                                    pid_t pid, bool is_asked, int *id);

void shared_tables_free(struct shared_tables *tables);

#endif
