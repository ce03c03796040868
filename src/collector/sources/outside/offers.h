/* offers.h: puts unwind tables where an agent can attach them (wire/tables.h).
 *
 * The shared memory is readable by the process's user alone, and is already marked for removal,
 * so it goes with its last user. Empty when zeroed. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_OUTSIDE_OFFERS_H
#define SONDE_COLLECTOR_SOURCES_OUTSIDE_OFFERS_H

#include <pthread.h>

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
    pthread_mutex_t lock;
    struct offer latest[64];
    size_t count;
};

enum offer_result { OFFER_LATER, OFFER_NONE, OFFER_MADE };

/* Sets `*id` to shared memory with the object's spare tables for that process, or to -1. Debug
 * files are sought only if `is_asked`. */
enum offer_result offers_make(struct offers *offers, struct symbol_object *symbols, pid_t pid,
                              bool is_asked, int *id);

void offers_free(struct offers *offers);

#endif
