/* signal_actions.h: what the parts of signals.h share. Signal-safe. */
#ifndef SONDE_AGENT_CORE_SIGNAL_ACTIONS_H
#define SONDE_AGENT_CORE_SIGNAL_ACTIONS_H

#include "agent/core/signals.h"

/* The part of a set that the kernel uses. */
static inline uint64_t actions_first_word(const sigset_t *set)
{
    uint64_t word;
    __builtin_memcpy(&word, set, sizeof word);
    return word;
}

/* False before the start, and where a sandbox rules the agent's handler out. */
bool actions_have_own_handler(void);

/* What the host believes the sampling signal's action to be. */
const struct sigaction *actions_of_host(void);

/* Gives the kernel the agent's handler, or for the length of an exec, SIG_IGN. */
bool actions_install(void);
void actions_show_kernel_ignored(void);

/* Notes the size of a signal stack that the host has set. */
void actions_note_stack(size_t size);

/* Whether the agent may have added the sampling signal to the mask of a handler of these. */
bool actions_may_have_widened(uint64_t signals);

/* Runs the host's handler, if it has one, under the mask that it would have had. */
void actions_call_host(siginfo_t *info, ucontext_t *context);

#endif
