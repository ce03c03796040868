/* unseen_time.h: as a thread ends, tells how long it was blocked outside the wrappers. The
 * collector can ask the kernel only while the thread lives. Signal-safe. */
#ifndef SONDE_AGENT_CORE_UNSEEN_TIME_H
#define SONDE_AGENT_CORE_UNSEEN_TIME_H

#include "agent/core/this_thread.h"

/* Sends the calling thread's, unless it is surely small or cannot be known. */
void unseen_time_send(struct recording *recording);

#endif
