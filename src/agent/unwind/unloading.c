/* Signal-safe. */
#include "agent/unwind/unloading.h"

#include <stdatomic.h>

#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"

enum { HOLD_COUNT = 64, LONGEST_WAIT_MS = 1000 };

struct unloading_hold {
    _Alignas(64) _Atomic bool is_taken;
};

static struct unloading_hold holds[HOLD_COUNT];

/* The calls that have ended, above those that are in progress. */
static HOT_DATA _Atomic uint64_t calls;
#define ONE_ENDED (UINT64_C(1) << 32)

SAMPLE_PATH uint64_t unloading_state(void)
{
    return calls;
}

struct unloading_hold *unloading_hold(uint64_t state)
{
    struct unloading_hold *hold = &holds[hash64(arch_thread_pointer()) % HOLD_COUNT];
    if (state % ONE_ENDED != 0 || atomic_exchange(&hold->is_taken, true))
        return NULL;
    /* Each side writes its own word and then reads the other's, all in sequential order. So this
     * sees the call, or unloading_begin sees the hold. */
    if (calls == state)
        return hold;
    unloading_release(hold);
    return NULL;
}

void unloading_release(struct unloading_hold *hold)
{
    if (hold != NULL)
        /* Pairs with unloading_begin: the reads are over before the object goes. */
        atomic_store_explicit(&hold->is_taken, false, memory_order_release);
}

void unloading_begin(void)
{
    calls++;
    int waited_ms = 0;
    for (struct unloading_hold *hold = holds; hold < holds + HOLD_COUNT; hold++) {
        while (hold->is_taken) {
            /* Its thread may have jumped out of a handler, or have stayed behind at a fork. */
            if (waited_ms++ >= LONGEST_WAIT_MS)
                unloading_release(hold);
            else
                KERNEL(nanosleep, &(struct timespec){.tv_nsec = SECOND_NS / 1000}, NULL);
        }
    }
}

void unloading_end(void)
{
    calls += ONE_ENDED - 1;
}
