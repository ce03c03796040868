/* Signal-safe. */
#include "agent/core/host_stacks.h"

#include "agent/core/timer.h"
#include "agent/os/kernel_clock.h"

enum { MAX_STACKS = 8192, LONGEST_WAIT_MS = 1000, LONGEST_IDLE_MS = 200 };

/* It holds copies, since the owner's own storage can go with its thread at any moment. */
struct host_stack {
    _Atomic uintptr_t start, end; /* `start` is 0 in a free entry, and `end` until it is filled. */
    const struct wire_slot *_Atomic slot;
    _Atomic uint32_t tid;
    _Atomic int timer;
    _Atomic bool is_released, is_in_use;
};

static struct host_stack stacks[MAX_STACKS];
static _Atomic uint32_t stacks_used;
/* Most are whole pages from mmap, and most blocks are not. */
static _Atomic uint32_t unaligned_count;
static __thread struct host_stack *own;

static void describe_owner(void)
{
    own->slot = this_thread.slot;
    own->tid = this_thread.tid;
    own->timer = timer_of_thread();
}

static void remove_stack(struct host_stack *stack)
{
    unaligned_count -= stack->start % ARCH_SMALLEST_PAGE != 0;
    stack->end = 0;
    stack->is_released = stack->is_in_use = false;
    stack->start = 0;
}

static struct host_stack *claim(uintptr_t start)
{
    for (uint32_t i = 0; i < MAX_STACKS; i++) {
        uintptr_t none = 0;
        if (stacks[i].start != 0 || !atomic_compare_exchange_strong(&stacks[i].start, &none, start))
            continue;
        uint32_t used = stacks_used;
        while (used <= i && !atomic_compare_exchange_weak(&stacks_used, &used, i + 1))
            continue;
        unaligned_count += start % ARCH_SMALLEST_PAGE != 0;
        return &stacks[i];
    }
    return NULL;
}

void host_stacks_set(struct span stack)
{
    struct host_stack *earlier = __atomic_exchange_n(&own, NULL, __ATOMIC_RELAXED);
    if (earlier != NULL)
        remove_stack(earlier);
    if (stack.start == 0 || stack.end <= stack.start || (own = claim(stack.start)) == NULL)
        return;
    describe_owner();
    own->end = stack.end;
}

bool host_stacks_is_released(void)
{
    return own != NULL && own->is_released;
}

SAMPLE_PATH void host_stacks_enter(void)
{
    if (own != NULL)
        atomic_store_explicit(&own->is_in_use, true, memory_order_relaxed);
}

SAMPLE_PATH bool host_stacks_leave(void)
{
    if (own == NULL)
        return false;
    atomic_store_explicit(&own->slot, this_thread.slot, memory_order_relaxed);
    atomic_store_explicit(&own->timer, timer_of_thread(), memory_order_relaxed);
    /* Pairs with evict_owner, and publishes the two above. */
    atomic_store_explicit(&own->is_in_use, false, memory_order_release);
    return own->is_released;
}

bool host_stacks_may_start_at(uintptr_t address)
{
    return address % ARCH_SMALLEST_PAGE == 0 ? stacks_used != 0 : unaligned_count != 0;
}

static void pause_a_millisecond(void)
{
    KERNEL(nanosleep, &(struct timespec){.tv_nsec = SECOND_NS / 1000}, NULL);
}

/* A running owner leaves at its next sample. One that sleeps would keep the caller waiting, so it
 * leaves at the end of its wait, and has no timer until then. */
static void evict_owner(struct host_stack *stack)
{
    uint32_t tid = stack->tid;
    int64_t cpu_ns = 0;
    stack->is_released = true;
    for (int ms = 0, idle_ms = 0; ms < LONGEST_WAIT_MS && idle_ms < LONGEST_IDLE_MS; ms++) {
        const struct wire_slot *slot = stack->slot;
        if (!stack->is_released || stack->tid != tid || stack->timer < 0 ||
            (slot->reason != WIRE_NOT_WAITING && !stack->is_in_use))
            break;
        pause_a_millisecond();
        int64_t before = cpu_ns;
        cpu_ns = kernel_clock(kernel_thread_clock(tid));
        idle_ms = cpu_ns == before && !stack->is_in_use ? idle_ms + 1 : 0;
    }
    int timer = stack->timer;
    if (!stack->is_released || stack->tid != tid) {
        pause_a_millisecond(); /* Its handler has yet to return. */
        return;
    }
    timer_disarm(timer);
    /* It may have left just before that, and would not know to start its timer again. */
    if (!stack->is_released)
        timer_rearm(timer);
}

void host_stacks_release(struct span memory, _Atomic bool *was_released)
{
    for (uint32_t i = 0, used = stacks_used; i < used; i++) {
        struct host_stack *stack = &stacks[i];
        if (memory.start < atomic_load_explicit(&stack->end, memory_order_acquire) &&
            stack->start < memory.end && stack != own && !stack->is_released) {
            *was_released = true;
            evict_owner(stack);
        }
    }
}

void host_stacks_after_fork(void)
{
    for (uint32_t i = 0; i < stacks_used; i++)
        if (&stacks[i] != own && stacks[i].start != 0)
            remove_stack(&stacks[i]);
    if (own != NULL)
        describe_owner();
}
