/* Signal-safe. */
#include "agent/samplers/python_pool_hooks.h"

#include <string.h>

#include "agent/core/python_frames.h"
#include "agent/core/thread.h"
#include "agent/samplers/heap.h"

enum {
    LARGEST_POOLED = 512, /* Python passes larger requests to malloc, where they are counted. */
    ROUND = 8,            /* Periods, in one of which the hooks are in. */
    FAST_CALL_NS = 250,   /* Calls that come more often make the hooks cost over 1%. */
    DOMAINS = 2,
    RECENT_KEPT = 16,
    MOST_SURVIVORS = 1,
};

/* The GIL orders the hooks. A signal's handler may race with them, which only costs a draw. */
static HOT_DATA struct {
    int64_t bytes_to_sample;
    uint64_t calls;
    struct python_allocator own;
} pools;

static struct python_allocator hooks, *places[DOMAINS];
static _Atomic uint32_t density = 1, calm_periods, turn, chosen_turn;
static _Atomic bool are_in = true, is_fast;

/* Some of this period's samples, by a hash of their address. */
static _Atomic uintptr_t recent[RECENT_KEPT];

static void draw_gap(void)
{
    int64_t rate = rates.heap_rate;
    pools.bytes_to_sample = (int64_t)heap_draw_gap(density > 1 ? rate / density : rate);
}

/* False if another's hook is there. That one may be calling either of the two. */
static bool swap(void *place, uintptr_t own, uintptr_t hook, bool puts_in)
{
    uintptr_t old = puts_in ? own : hook, wanted = puts_in ? hook : own;
    return __atomic_compare_exchange_n((uintptr_t *)place, &old, wanted, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED) ||
           old == wanted;
}

#define SWAP(place, member, puts_in)                                                               \
    swap(&(place)->member, (uintptr_t)pools.own.member, (uintptr_t)hooks.member, puts_in)

static bool set_hooks(bool puts_in, uint32_t new_density)
{
    bool is_set = true;
    for (int i = 0; i < DOMAINS && places[0] != NULL; i++)
        is_set &= SWAP(places[i], allocate, puts_in) && SWAP(places[i], allocate_zeroed, puts_in) &&
                  SWAP(places[i], resize, puts_in);
    are_in = is_set ? puts_in : are_in;
    density = is_set ? new_density : 1;
    draw_gap();
    return is_set;
}

static ALWAYS_INLINE bool passes(size_t size)
{
    pools.calls++;
    return UNLIKELY(size - 1 >= LARGEST_POOLED) ||
           LIKELY((pools.bytes_to_sample -= (int64_t)size) > 0);
}

/* Moves a new block to malloc's heap, by asking for too much for a pool and giving the rest back.
 * The countdown shows whether that is a malloc whose frees are seen. */
static NOINLINE void *sample(void *context, void *block, size_t size)
{
    const uint64_t far = UINT64_C(1) << 62;
    int64_t rate = thread_recording() != NULL ? rates.heap_rate : 0;
    draw_gap();
    if (rate == 0)
        set_hooks(false, 1);
    if (rate == 0 || block == NULL)
        return block;
    uint64_t countdown = this_thread.bytes_to_sample;
    this_thread.bytes_to_sample = far;
    void *large = pools.own.resize(context, block, LARGEST_POOLED + 1);
    void *fitted = large != NULL ? pools.own.resize(context, large, size) : NULL;
    bool is_followed = this_thread.bytes_to_sample != far && !heap_frees_are_unseen;
    this_thread.bytes_to_sample = countdown;
    block = fitted != NULL ? fitted : large != NULL ? large : block;
    recent[hash64((uintptr_t)block) % RECENT_KEPT] = (uintptr_t)block;
    if (large != NULL && is_followed)
        heap_record((uintptr_t)block | WIRE_KEY_CUSTOM, size, rate);
    else
        heap_record_unfollowed(size, rate);
    return block;
}

static NOINLINE void *allocate_sampled(void *context, size_t size)
{
    return sample(context, pools.own.allocate(context, size), size);
}

static void *pool_allocate(void *context, size_t size)
{
    return passes(size) ? pools.own.allocate(context, size) : allocate_sampled(context, size);
}

static void *pool_allocate_zeroed(void *context, size_t count, size_t size)
{
    if (passes(count * size))
        return pools.own.allocate_zeroed(context, count, size);
    return sample(context, pools.own.allocate_zeroed(context, count, size), count * size);
}

/* A block of malloc's stays there however small it gets, and the countdown then shows that. */
static void *pool_resize(void *context, void *block, size_t size)
{
    uint64_t countdown = this_thread.bytes_to_sample;
    uint32_t decisions = this_thread.heap_decisions;
    void *moved = pools.own.resize(context, block, size);
    bool is_counted =
        this_thread.bytes_to_sample != countdown || this_thread.heap_decisions != decisions;
    return is_counted || passes(size) ? moved : sample(context, moved, size);
}

struct python_allocator pool_hooks_wrap(const struct python_allocator *own)
{
    pools.own = *own;
    hooks = (struct python_allocator){NULL, pool_allocate, pool_allocate_zeroed, pool_resize,
                                      own->release};
    sampled_blocks_have_pooled = true;
    draw_gap();
    return hooks;
}

void pool_hooks_find(struct span data)
{
    struct python_allocator *found[DOMAINS];
    int count = 0;
    for (uintptr_t at = data.start & -sizeof at; count < DOMAINS && at + sizeof hooks <= data.end;
         at += sizeof at) {
        struct python_allocator *place = (struct python_allocator *)at;
        if (place->allocate == pool_allocate && memcmp(place, &hooks, sizeof hooks) == 0)
            found[count++] = place;
    }
    for (int i = DOMAINS - 1; i >= 0 && count == DOMAINS; i--) {
        places[i] = found[i];
        atomic_thread_fence(memory_order_release);
    }
}

/* Objects that last make the live heap, in which the luck of one period would show. */
static bool have_survived(void)
{
    int survivors = 0;
    for (int i = 0; i < RECENT_KEPT; i++) {
        uintptr_t block = atomic_exchange(&recent[i], 0);
        survivors += block != 0 && sampled_blocks_may_contain(block);
    }
    return survivors > MOST_SURVIVORS;
}

/* Whether a period has the hooks depends only on the past and on chance, so sums keep their means.
 */
void pool_hooks_tick(struct recording *recording)
{
    if (places[0] == NULL)
        return;
    if (are_in)
        is_fast = (int64_t)pools.calls * FAST_CALL_NS > rates_cpu_period();
    pools.calls = 0;
    calm_periods = have_survived() ? 0 : calm_periods + (calm_periods < ROUND);
    bool is_spared = calm_periods == ROUND && !(rates.chosen & RATE_BIT(RATE_HEAP)) &&
                     rates.heap_rate >= ROUND * LARGEST_POOLED && (turn != 0 || is_fast);
    if (is_spared && turn == 0)
        chosen_turn = (uint32_t)thread_random_below(ROUND);
    bool puts_in = rates.heap_rate != 0 && (!is_spared || turn == chosen_turn);
    turn = is_spared ? (turn + 1) % ROUND : 0;
    if (!set_hooks(puts_in, is_spared ? ROUND : 1) && !are_in)
        python_send_note(recording, WIRE_PYTHON_POOLS_UNSEEN, 0);
}

void pool_hooks_resume(void)
{
    calm_periods = turn = 0;
    if ((density != 1 || !are_in) && recording_now() != NULL && rates.heap_rate != 0)
        set_hooks(true, 1);
}
