/* script.h: writes a trace from events given one by one. */
#ifndef SONDE_TESTS_TRACE_SCRIPT_H
#define SONDE_TESTS_TRACE_SCRIPT_H

#include "trace/file/writer.h"

enum { SCRIPT_PID = 100 };
#define MS INT64_C(1000000)

/* Empty when zeroed. Its times count from the start of the trace, and may be negative. */
struct script {
    struct buffer file;
    struct trace_encoder encoder;
    uint32_t last_stack;
};

/* Names a stack such as "leaf;caller;root", and returns its number. */
uint32_t script_stack(struct script *script, const char *functions);

void script_add(struct script *script, struct trace_event event);

/* Declares and names a thread of SCRIPT_PID, whose number is its `tid`. It starts at once, with
 * its clocks at zero. */
void script_thread(struct script *script, uint32_t tid, int64_t time, uint32_t start_stack,
                   uint32_t creator);

/* Ends the chunk of events. */
void script_cut(struct script *script, int64_t time);

/* Ends the file, which stays in `script->file` for the caller to free. */
void script_end(struct script *script, int64_t time);

#endif
