/* stack_memo.h: spares a thread that keeps waiting or allocating in the same places from
 * unwinding each time.
 *
 * A stack is the same as before if it starts at the same depth and each word that the unwinder
 * went by is unchanged. Checking that needs no tables, which are cold after every sleep.
 * Signal-safe; each thread has its own.
 */
#ifndef SONDE_AGENT_CORE_STACK_MEMO_H
#define SONDE_AGENT_CORE_STACK_MEMO_H

#include "agent/core/self.h"

enum { STACK_MEMO_COUNT = 4 };

struct stack_memo {
    uint64_t validity, id;
    uint64_t count;
    uint64_t words[UNWIND_MAX_PLACES]; /* Each word, above its distance from the stack pointer. */
};

/* Empty when zeroed. */
struct stack_memos {
    uintptr_t sp[STACK_MEMO_COUNT];
    uint32_t kept_count;
    struct stack_memo memos[STACK_MEMO_COUNT];
};

/* The id of the stack that starts at `sp`, if one of the memos has it; else 0. */
uint64_t stack_memo_find(const struct stack_memos *memos, const struct recording *recording,
                         uintptr_t sp);

/* Keeps the stack that `unwind` has just walked from `sp`, if it is of a kind that can be. */
void stack_memo_keep(struct stack_memos *memos, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id);

/* Voids every thread's memos: another library may come to have the same addresses. */
void stack_memos_note_unload(void);

#endif
