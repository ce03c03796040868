/* tracer.h: which process may trace this one where Yama is on. There is only one, and the kernel
 * does not tell which, so the agent names the collector only if the host has named nobody. The
 * choice outlives an exec, and a child does not inherit it. Signal-safe. */
#ifndef SONDE_AGENT_OS_TRACER_H
#define SONDE_AGENT_OS_TRACER_H

#include <stdbool.h>
#include <stdint.h>

/* Call when the host has used PR_SET_PTRACER, or may have. */
void tracer_note_choice(void);

/* Whether that was called in this very process. */
bool tracer_is_chosen(void);

/* Lets `pid` trace this process, unless the host has chosen. */
void tracer_offer(uint64_t pid);

#endif
