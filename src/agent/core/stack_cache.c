/* Signal-safe. */
#include "agent/core/stack_cache.h"

enum { DISTANCE_BITS = 64 - ARCH_ADDRESS_BITS, MAX_DISTANCE = (1 << DISTANCE_BITS) - 1 };

static HOT_DATA _Atomic uint32_t unloads;

void stack_caches_note_unload(void)
{
    unloads++;
}

/* Changes with whatever else a stack's id depends on. */
static ALWAYS_INLINE uint64_t validity(const struct recording *recording)
{
    uint64_t asked =
        atomic_load_explicit(&recording->segment.header->stack_epoch, memory_order_relaxed);
    uint64_t changes = asked + atomic_load_explicit(&unloads, memory_order_relaxed);
    return (changes << 32 | recording->epoch) ^ this_thread.parent_stack;
}

static ALWAYS_INLINE bool matches(const struct cached_stack *cached, uintptr_t sp)
{
    for (uint64_t i = 0; i < cached->count; i++)
        if (arch_strip(((const uint64_t *)sp)[cached->words[i] & MAX_DISTANCE]) !=
            cached->words[i] >> DISTANCE_BITS)
            return false;
    return true;
}

HOT uint64_t stack_cache_find(const struct stack_cache *cache, const struct recording *recording,
                              uintptr_t sp)
{
    if (!span_holds(this_thread.stack, sp, 0))
        return 0;
    for (int i = 0; i < STACK_CACHE_SIZE; i++) {
        const struct cached_stack *cached = &cache->stacks[i];
        if (cache->sp[i] == sp && cached->validity == validity(recording) && matches(cached, sp))
            return cached->id;
    }
    return 0;
}

void stack_cache_add(struct stack_cache *cache, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id)
{
    if (unwind->is_truncated || unwind->read_count > UNWIND_MAX_READS ||
        !span_holds(this_thread.stack, sp, 0))
        return;
    uint32_t chosen = cache->kept_count++ % STACK_CACHE_SIZE;
    struct cached_stack *cached = &cache->stacks[chosen];
    cache->sp[chosen] = 0;
    for (uint32_t i = 0; i < unwind->read_count; i++) {
        uintptr_t place = unwind->read_addresses[i], distance = (place - sp) / 8;
        if (place % 8 != 0 || distance > MAX_DISTANCE || !span_holds(this_thread.stack, place, 8))
            return;
        uint64_t word = arch_strip(*(const uint64_t *)place);
        if (word << DISTANCE_BITS >> DISTANCE_BITS != word)
            return;
        cached->words[i] = word << DISTANCE_BITS | distance;
    }
    cached->count = unwind->read_count;
    cached->validity = validity(recording);
    cached->id = id;
    cache->sp[chosen] = sp;
}
