/* doorbells.h: sleeps until an agent says that its ring is filling, and then drains.
 *
 * A doorbell is a futex, which epoll cannot wait for. So one thread waits on up to 127 of them;
 * before Linux 5.16, on one. A doorbell that no thread can take is left to the regular drains.
 * Calls need the collector's lock unless they say otherwise. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_INTAKE_DOORBELLS_H
#define SONDE_COLLECTOR_INTAKE_DOORBELLS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct collector;

/* Empty when zeroed. */
struct doorbells {
    VEC(struct watcher *) watchers;
    size_t per_watcher;
};

void doorbells_add(struct collector *collector, _Atomic uint32_t *doorbell);

/* Call before the doorbell is unmapped. */
void doorbells_remove(struct collector *collector, _Atomic uint32_t *doorbell);

/* Waits for the threads, once the collector is stopped and every doorbell removed. No lock. */
void doorbells_close(struct collector *collector);

/* Wakes all who wait on a futex, in any process. Needs no lock. */
void futex_wake_all(_Atomic uint32_t *word);

#endif
