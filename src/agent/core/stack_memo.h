/* stack_memo.h: spares a loop that keeps waiting in one place from unwinding each time.
 *
 * A stack is the same as before if it starts at the same depth and each return address is
 * still in its place. Checking that needs no tables, which are cold after every sleep.
 * Signal-safe; each thread has its own.
 */
#ifndef SONDE_AGENT_CORE_STACK_MEMO_H
#define SONDE_AGENT_CORE_STACK_MEMO_H

#include "agent/core/self.h"

enum { STACK_MEMO_COUNT = 4 };

struct stack_memo {
    uintptr_t sp;
    uint64_t validity, id;
    uint32_t count;
    uint32_t offsets[UNWIND_MAX_PLACES];
    uint64_t returns[UNWIND_MAX_PLACES];
};

/* The id of the stack that starts at `sp`, if one of the memos has it; else 0. */
uint64_t stack_memo_find(const struct stack_memo *memos, const struct recording *recording,
                         uintptr_t sp);

/* Keeps the stack that `unwind` has just walked from `sp`, if it is of a kind that can be. */
void stack_memo_keep(struct stack_memo *memos, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id);

/* Voids every thread's memos: another library may come to have the same addresses. */
void stack_memos_note_unload(void);

#endif
