/* crashes.h: says in a sentence how and where each process crashed. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_CRASHES_H
#define SONDE_COLLECTOR_OUTPUT_CRASHES_H

#include "collector/store/store.h"

/* Sets `crash` and the two numbers that go with it. May read debug files: hold no lock. */
void crashes_describe(struct store *store, struct metadata *metadata);

/* Appends "SIGSEGV at address 0x8 (not mapped)". */
void crashes_put_cause(const struct process_crash *crash, struct buffer *out);

#endif
