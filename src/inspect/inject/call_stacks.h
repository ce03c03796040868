/* call_stacks.h: chooses one of the agent's stacks for a call (wire/attach.h).
 *
 * A thread whose caller was killed, or let it go early, finishes the call alone. Until it has, its
 * stack must not be used again. Not signal-safe.
 */
#ifndef SONDE_INSPECT_INJECT_CALL_STACKS_H
#define SONDE_INSPECT_INJECT_CALL_STACKS_H

#include "inspect/inject/tracee.h"
#include "wire/attach.h"

/* Where a wire_attach_call goes on a stack that nobody is on. 0 if there is none now, or if the
 * held thread is still in an earlier call. */
uint64_t call_stacks_choose(const struct wire_attach_entry *entry, const struct tracee *tracee,
                            pid_t pid);

/* Says that the thread has left the call at `place`. */
void call_stacks_give_back(const struct tracee *tracee, uint64_t place);

#endif
