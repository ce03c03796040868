/* host_stacks.h: the signal stacks that the host's threads have set, on which their samples arrive.
 *
 * Only a thread itself can change its signal stack. So a thread that gives up another's stack has
 * that one leave it first, or else stops its timer. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_HOST_STACKS_H
#define SONDE_AGENT_CORE_HOST_STACKS_H

#include "agent/core/this_thread.h"

/* Lists the calling thread's, in place of any earlier one. An empty span only takes that off. */
void host_stacks_set(struct span stack);

/* Bracket the calling thread's handler. The second returns host_stacks_is_released. */
void host_stacks_enter(void);
bool host_stacks_leave(void);

/* Whether another thread has given up the calling thread's. If so, change the signal stack and then
 * call host_stacks_set. */
bool host_stacks_is_released(void);

/* Whether one of them may start at this address. Quick. */
bool host_stacks_may_start_at(uintptr_t address);

/* Returns once no sample will arrive on those of other threads that overlap `memory`. Sets
 * `was_released` first, if there is any. Keeps errno. */
void host_stacks_release(struct span memory, _Atomic bool *was_released);

/* In a forked child: keeps only the calling thread's. */
void host_stacks_after_fork(void);

#endif
