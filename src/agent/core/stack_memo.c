/* Signal-safe. */
#include "agent/core/stack_memo.h"

static HOT_DATA _Atomic uint32_t unloads;

void stack_memos_note_unload(void)
{
    unloads++;
}

/* Changes with whatever else a stack's id depends on. */
static uint64_t validity(const struct recording *recording)
{
    uint64_t asked =
        atomic_load_explicit(&recording->segment.header->stack_epoch, memory_order_relaxed);
    uint64_t changes = asked + atomic_load_explicit(&unloads, memory_order_relaxed);
    return (changes << 32 | recording->epoch) ^ self.parent_stack;
}

HOT uint64_t stack_memo_find(const struct stack_memo *memos, const struct recording *recording,
                             uintptr_t sp)
{
    const struct stack_memo *memo = &memos[scramble(sp) % STACK_MEMO_COUNT];
    if (memo->sp != sp || memo->validity != validity(recording) || !span_holds(self.stack, sp, 0))
        return 0;
    for (uint32_t i = 0; i < memo->count; i++)
        if (*(const uint64_t *)(sp + memo->offsets[i]) != memo->returns[i])
            return 0;
    return memo->id;
}

void stack_memo_keep(struct stack_memo *memos, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id)
{
    if (unwind->is_truncated || unwind->place_count > UNWIND_MAX_PLACES ||
        !span_holds(self.stack, sp, 0))
        return;
    struct stack_memo *memo = &memos[scramble(sp) % STACK_MEMO_COUNT];
    memo->sp = 0;
    for (uint32_t i = 0; i < unwind->place_count; i++) {
        uintptr_t place = unwind->places[i];
        if (place - sp > UINT32_MAX || !span_holds(self.stack, place, 8))
            return;
        memo->offsets[i] = (uint32_t)(place - sp);
        memo->returns[i] = *(const uint64_t *)place;
    }
    memo->count = unwind->place_count;
    memo->validity = validity(recording);
    memo->id = id;
    memo->sp = sp;
}
