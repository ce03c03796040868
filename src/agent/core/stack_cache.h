/* stack_cache.h: spares a thread that keeps waiting or allocating in the same places from
 * unwinding each time.
 *
 * A stack is the same as before if it starts at the same depth and each word that the unwinder
 * went by is unchanged. Checking that needs no tables, which are cold after every sleep.
 * Signal-safe; each thread has its own.
 */
#ifndef SONDE_AGENT_CORE_STACK_CACHE_H
#define SONDE_AGENT_CORE_STACK_CACHE_H

#include "agent/core/this_thread.h"

enum { STACK_CACHE_SIZE = 4 };

struct cached_stack {
    uint64_t validity, id;
    uint64_t count;
    uint64_t words[UNWIND_MAX_READS]; /* Each word, above its distance from the stack pointer. */
};

/* Empty when zeroed. */
struct stack_cache {
    uintptr_t sp[STACK_CACHE_SIZE];
    uint32_t kept_count;
    struct cached_stack stacks[STACK_CACHE_SIZE];
};

/* The id of the stack that starts at `sp`, if the cache has it; else 0. */
uint64_t stack_cache_find(const struct stack_cache *cache, const struct recording *recording,
                          uintptr_t sp);

/* Keeps the stack that `unwind` has just walked from `sp`, if it is of a kind that can be. */
void stack_cache_add(struct stack_cache *cache, const struct recording *recording, uintptr_t sp,
                     const struct unwind *unwind, uint64_t id);

/* Voids every thread's caches: another library may come to have the same addresses. */
void stack_caches_note_unload(void);

#endif
