/* last_look.h: lets the collector look at the process's memory before exit takes it away.
 * Signal-safe. */
#ifndef SONDE_AGENT_START_LAST_LOOK_H
#define SONDE_AGENT_START_LAST_LOOK_H

#include "agent/core/recording.h"

/* Waits, for a bounded time, if the collector has asked for that and no other thread is running. */
void last_look_allow(const struct recording *recording);

#endif
