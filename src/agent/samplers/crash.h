/* crash.h: records where a process crashed, and where its other threads were. Signal-safe. */
#ifndef SONDE_AGENT_SAMPLERS_CRASH_H
#define SONDE_AGENT_SAMPLERS_CRASH_H

#include "agent/core/signal_fatal.h"

/* It disturbs no other thread, and does not wait for the collector. */
fatal_reporter crash_report;

/* Call when a wait has found that this signal ended a child. */
void crash_note_child(pid_t child, int number);

#endif
