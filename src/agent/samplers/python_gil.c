/* Signal-safe. */
#include "agent/samplers/python_gil.h"

/* The GIL's own mutex orders the changes. */
static _Atomic uintptr_t first_condition;
static _Atomic uint32_t holder;

static uint32_t holder_now(void)
{
    return atomic_load_explicit(&holder, memory_order_relaxed);
}

void gil_wait_begin(struct lock_wait *waiter, const uint64_t *frame)
{
    contention_wait_begin(waiter, WIRE_ON_CUSTOM, (const void *)python_runtime.start, holder_now(),
                          frame);
}

void gil_hand_over_begin(struct timed_wait *wait, const uint64_t *frame)
{
    wait_begin(wait, WIRE_ON_CUSTOM, python_runtime.start, 0, frame);
}

void gil_signal_begin(struct lock_release *release, const void *condition)
{
    uintptr_t first = atomic_load_explicit(&first_condition, memory_order_relaxed);
    bool releases = (uintptr_t)condition <= first || !gil_has_condition((const void *)first);
    if (releases)
        atomic_store_explicit(&first_condition, (uintptr_t)condition, memory_order_relaxed);
    atomic_store_explicit(&holder, releases ? 0 : this_thread.tid, memory_order_relaxed);
    release->entry = -1;
    if (releases && contention_find((const void *)python_runtime.start) >= 0)
        contention_release_begin(release, WIRE_ON_CUSTOM, (const void *)python_runtime.start, 1);
}

bool gil_is_held(void)
{
    return this_thread.tid != 0 && holder_now() == this_thread.tid;
}
