/* generated_code.h: lets walks name generated code, and tells the collector (wire/generated.h).
 * Nothing here runs until a walk meets such code. Signal-safe. */
#ifndef SONDE_AGENT_CORE_GENERATED_CODE_H
#define SONDE_AGENT_CORE_GENERATED_CODE_H

#include "agent/core/thread_scratch.h"

/* The setting `runtimes` is off. */
HIDDEN_EXTERN bool generated_code_is_skipped;

HIDDEN_EXTERN const struct generated_host generated_code_host;

/* Call before sending a stack that has addresses of generated code. The result changes when the
 * collector should look those up again. */
uint64_t generated_code_moment(struct stack_capture *capture);

void generated_code_before_fork(void);

#endif
