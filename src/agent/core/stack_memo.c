/* Signal-safe. */
#include "agent/core/stack_memo.h"

enum { DISTANCE_BITS = 17, MAX_DISTANCE = (1 << DISTANCE_BITS) - 1 };

static HOT_DATA _Atomic uint32_t unloads;

void stack_memos_note_unload(void)
{
    unloads++;
}

/* Changes with whatever else a stack's id depends on. */
static ALWAYS_INLINE uint64_t validity(const struct recording *recording)
{
    uint64_t asked =
        atomic_load_explicit(&recording->segment.header->stack_epoch, memory_order_relaxed);
    uint64_t changes = asked + atomic_load_explicit(&unloads, memory_order_relaxed);
    return (changes << 32 | recording->epoch) ^ self.parent_stack;
}

static ALWAYS_INLINE bool matches(const struct stack_memo *memo, uintptr_t sp)
{
    for (uint64_t i = 0; i < memo->count; i++)
        if (((const uint64_t *)sp)[memo->words[i] & MAX_DISTANCE] !=
            memo->words[i] >> DISTANCE_BITS)
            return false;
    return true;
}

HOT uint64_t stack_memo_find(const struct stack_memos *memos, const struct recording *recording,
                             uintptr_t sp)
{
    if (!span_holds(self.stack, sp, 0))
        return 0;
    for (int i = 0; i < STACK_MEMO_COUNT; i++) {
        const struct stack_memo *memo = &memos->memos[i];
        if (memos->sp[i] == sp && memo->validity == validity(recording) && matches(memo, sp))
            return memo->id;
    }
    return 0;
}

void stack_memo_keep(struct stack_memos *memos, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id)
{
    if (unwind->is_truncated || unwind->place_count > UNWIND_MAX_PLACES ||
        !span_holds(self.stack, sp, 0))
        return;
    uint32_t chosen = memos->kept_count++ % STACK_MEMO_COUNT;
    struct stack_memo *memo = &memos->memos[chosen];
    memos->sp[chosen] = 0;
    for (uint32_t i = 0; i < unwind->place_count; i++) {
        uintptr_t place = unwind->places[i], distance = (place - sp) / 8;
        if (place % 8 != 0 || distance > MAX_DISTANCE || !span_holds(self.stack, place, 8))
            return;
        uint64_t word = *(const uint64_t *)place;
        if (word << DISTANCE_BITS >> DISTANCE_BITS != word)
            return;
        memo->words[i] = word << DISTANCE_BITS | distance;
    }
    memo->count = unwind->place_count;
    memo->validity = validity(recording);
    memo->id = id;
    memos->sp[chosen] = sp;
}
