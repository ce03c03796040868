/* invariants.h: runs every analysis on a trace, and checks what must hold of any trace. */
#ifndef SONDE_TESTS_TRACE_INVARIANTS_H
#define SONDE_TESTS_TRACE_INVARIANTS_H

#include "trace/file/trace.h"

/* Prints the first broken rule and aborts. False, with `err`, if the events are damaged. */
bool invariants_check(const struct trace *trace, struct error *err);

#endif
