/* lifecycle.h: the agent's start, its recordings' beginnings and ends, forks and exits.
 *
 * It starts before the libraries' constructors or at the first allocation, whichever comes first,
 * and is never torn down. Not signal-safe unless stated.
 */
#ifndef SONDE_AGENT_START_LIFECYCLE_H
#define SONDE_AGENT_START_LIFECYCLE_H

#include "agent/core/recording.h"

HIDDEN_EXTERN bool agent_has_started;

/* Use agent_start. */
void agent_start_now(void);

/* Starts the agent unless that has been done. Keeps errno. */
static inline void agent_start(void)
{
    if (UNLIKELY(!agent_has_started))
        agent_start_now();
}

/* Call once, when libc is ready. Starts the agent, and restores the environment. Returns whether
 * calls to libc pass the wrappers. */
bool lifecycle_load(void);

/* Hold this to begin or end a recording, and around any change of rate. */
void lifecycle_lock(void);
bool lifecycle_try_lock(void);
void lifecycle_unlock(void);

/* Records to `session`, at its rates. Failures go to failure.h. */
bool lifecycle_begin(const struct wire_session *session, enum wire_hello_kind kind);

/* Takes up a session's rates, but for those that the program has set and it has not. */
void lifecycle_take_rates(const struct wire_session *session);

/* Stops the current recording, if any. Its memory stays until the next begins. */
void lifecycle_end(void);

/* Gives that memory back now. */
void lifecycle_retire(void);

/* Takes the sampling signal. An attached agent does that for each attach, and no other need. */
void lifecycle_start_signals(void);

/* The session of the latest recording, and the one that the environment named, or NULL. */
const struct wire_session *lifecycle_session(void);
const struct wire_session *lifecycle_inherited_session(void);

/* Puts changed rates into force. `chosen` has the RATE_BITs of those the program set. */
void lifecycle_rates_changed(uint32_t chosen);

/* Signal-safe. Notes that the image is about to end, for WIRE_EXITING or WIRE_EXECUTING. */
void lifecycle_note_exit(enum wire_flag how);

/* Signal-safe. Takes that back, after an exec that failed. */
void lifecycle_cancel_exit(void);

/* Signal-safe. Notes that a child is about to become another program. */
void lifecycle_note_spawn(void);

#endif
