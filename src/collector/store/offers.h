/* offers.h: puts unwind tables where an agent can attach them (wire/tables.h).
 *
 * The shared memory is readable by the process's user alone, and is already marked for removal,
 * so it goes with its last user. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_OFFERS_H
#define SONDE_COLLECTOR_STORE_OFFERS_H

#include "symbols/symbols.h"

struct offer {
    struct symbol_object *symbols;
    uid_t user;
    bool is_final; /* Debug files were sought too. */
    int id;        /* Or -1. */
    void *memory;
};

/* Only the latest are kept, since the whole machine has but a few thousand ids. */
struct offers {
    struct offer latest[64];
    size_t count;
};

/* Sets `*id` to shared memory with the object's spare tables for that process, or to -1. Debug
 * files are sought only if `is_asked`. False if there is no answer for now. */
bool offers_make(struct offers *offers, struct symbol_object *symbols, pid_t pid, bool is_asked,
                 int *id);

void offers_free(struct offers *offers);

#endif
