/* arch.h: all that the agent knows of the processor. A port is one more folder beside
 * x86_64/, with a processor.h and the functions below. Signal-safe. */
#ifndef SONDE_AGENT_ARCH_ARCH_H
#define SONDE_AGENT_ARCH_ARCH_H

#include <ucontext.h>

#if defined(__x86_64__)
#include "agent/arch/x86_64/processor.h"
#else
#error "the agent supports x86-64 only"
#endif

/* Every register of the code that a signal interrupted. */
void arch_from_context(const ucontext_t *context, struct registers *registers);

/* Calls `function(argument)` on the stack that ends at `top`. Block every signal first. */
void arch_call_on_stack(void (*function)(void *), void *argument, void *top);

/* The stack pointer that a longjmp to this jmp_buf of glibc's restores. */
uintptr_t arch_jump_sp(const void *target);

/* Whether a call instruction ends just before `code`. */
bool arch_follows_call(const uint8_t *code);

/* Whether `code` is where the first function of a ucontext or Boost.Context fiber returns. */
bool arch_is_fiber_exit(const uint8_t *code);

#endif
