/* stacks.h: takes a stack and gives it an id that the collector knows.
 *
 * A stack is sent once; after that its id, a hash, stands for it. The id is 0 if the stack
 * could not be taken or sent. Signal-safe.
 */
#ifndef SONDE_AGENT_CORE_STACKS_H
#define SONDE_AGENT_CORE_STACKS_H

#include "agent/core/this_thread.h"

/* The stack of whatever called into the agent. Uses the scratch area's stack if the host's is
 * nearly full or of unknown size. */
uint64_t stack_here(struct recording *recording, enum priority priority);

/* Call before a jump to this stack pointer while the thread is taking a stack. */
void stack_note_jump(uintptr_t target_sp);

/* Whether a stack of known bounds has `size` bytes free below `sp`. */
bool stack_has_room(uintptr_t sp, size_t size);

enum { STACK_INTERRUPTED_SIZE = 24576 };

/* The stack that a signal interrupted. Needs that much of the caller's stack. */
uint64_t stack_interrupted(struct recording *recording, const ucontext_t *context);

/* The same from registers, of any thread that stands still: `thread` is its pthread_t, or 0 for
 * the calling one. It trusts no bounds of a stack. */
uint64_t stack_from_registers(struct recording *recording, const struct registers *registers,
                              uintptr_t thread);

/* A stack of one frame, which names the function at `address`; 0 gives 0. */
uint64_t stack_of_function(struct recording *recording, uintptr_t address);

/* Tells the collector of the object, if any, that holds this code or global variable. */
void stack_define_object_at(struct recording *recording, uintptr_t address);

#endif
