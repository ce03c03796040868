/* turns.h: notices conditions and semaphores that serve as locks.
 *
 * Threads that take turns at a lock each wait for it, and each wake the next. A queue is signalled
 * by threads that never wait for it. Each object has a score that follows who signals it. Races
 * and collisions only delay the verdict. Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_TURNS_H
#define SONDE_AGENT_SAMPLERS_TURNS_H

#include <stdbool.h>
#include <stdint.h>

/* The calling thread is about to wait for the object, or to signal it. */
void turns_note_wait(uintptr_t object);
void turns_note_signal(uintptr_t object);

/* Whether the wait that the calling thread has just ended was for its turn at a lock. */
bool turns_is_lock(uintptr_t object);

#endif
