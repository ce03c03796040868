/* drain.h: the thread that keeps the rings empty. collector_drain is declared in parts.h.
 * Not signal-safe. */
#ifndef SONDE_COLLECTOR_INTAKE_DRAIN_H
#define SONDE_COLLECTOR_INTAKE_DRAIN_H

struct collector;

/* Drains whenever a process arrives or ends, and at least once a second, until the collector is
 * stopped. The argument is the collector. Call it without the lock. */
void *drain_continually(void *argument);

/* Reads the clocks and sizes of the processes; if they are many, at most ten times a second.
 * Needs the lock. */
void drain_look_around(struct collector *collector);

#endif
