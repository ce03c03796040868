/* Signal-safe. */
#include "agent/samplers/turns.h"

#include <stdatomic.h>

#include "agent/core/this_thread.h"

enum { TABLE_BITS = 8 };
enum { LOCK_SCORE = 3, HIGHEST_SCORE = 15, OUTSIDE_SIGNAL_COST = 4 };

struct turns {
    _Alignas(8) uint32_t object; /* The low half of its address. */
    uint16_t score;
    uint16_t outside_signals; /* Counts, with wrapping, the signals of threads that do not wait for
                                 it. */
};

/* Relaxed: an entry is one word, and a lost update only delays a verdict. */
static _Atomic struct turns table[1 << TABLE_BITS];

static _Atomic struct turns *entry_of(uintptr_t object)
{
    return &table[object * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS)];
}

static struct turns load(uintptr_t object)
{
    return atomic_load_explicit(entry_of(object), memory_order_relaxed);
}

static bool has_awaited(uintptr_t object)
{
    for (unsigned i = 0; i < AWAITED_KEPT; i++)
        if (this_thread.awaited[i] == (uint32_t)object)
            return true;
    return false;
}

void turns_note_wait(uintptr_t object)
{
    if (!has_awaited(object))
        this_thread.awaited[this_thread.awaited_count++ % AWAITED_KEPT] = (uint32_t)object;
    struct turns turns = load(object);
    if (turns.object != (uint32_t)object) {
        turns = (struct turns){.object = (uint32_t)object};
        atomic_store_explicit(entry_of(object), turns, memory_order_relaxed);
    }
    this_thread.outside_signals_at_wait = turns.outside_signals;
}

void turns_note_signal(uintptr_t object)
{
    struct turns turns = load(object);
    if (turns.object != (uint32_t)object)
        return;
    if (!has_awaited(object)) {
        turns.score = turns.score > OUTSIDE_SIGNAL_COST ? turns.score - OUTSIDE_SIGNAL_COST : 0;
        turns.outside_signals++;
    } else if (turns.score++ == HIGHEST_SCORE) {
        return;
    }
    atomic_store_explicit(entry_of(object), turns, memory_order_relaxed);
}

/* A pool's workers may wake each other in turn, but only after another thread has woken the first.
 */
bool turns_is_lock(uintptr_t object)
{
    struct turns turns = load(object);
    return turns.object == (uint32_t)object && turns.score >= LOCK_SCORE &&
           turns.outside_signals == this_thread.outside_signals_at_wait;
}
