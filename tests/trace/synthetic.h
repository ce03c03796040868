/* synthetic.h: seeded random traces, with the truth about them. */
#ifndef SONDE_TESTS_TRACE_SYNTHETIC_H
#define SONDE_TESTS_TRACE_SYNTHETIC_H

#include "script.h"

struct synthetic {
    uint64_t seed, events;
    uint32_t threads;
    /* Adds what a sick host would: lost, late and senseless events. The truth is then void. */
    bool chaos;
};

/* Writes a whole file into `script`. The threads' ids count from SCRIPT_PID. Returns each
 * thread's true time in each state; the caller frees that. */
int64_t (*synthetic_write(struct synthetic options, struct script *script))[TRACE_STATE_COUNT];

#endif
