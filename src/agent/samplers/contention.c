/* Signal-safe. */
#include "agent/samplers/contention.h"

#include "agent/core/quick_clock.h"
#include "agent/core/stacks.h"
#include "agent/core/tracing.h"
#include "agent/os/kernel_clock.h"

enum {
    MAX_WAITERS = (1 << CONTENTION_WAITER_BITS) - 1,
    /* A wait this long whose release was not seen counts as discarded. */
    NOTABLE_WAIT_NS = 1000000,
};

/* A release that ends waits of this length is always recorded. */
enum { CERTAIN_WAIT_NS = 1000000 };

enum release_state {
    RELEASE_NONE,
    RELEASE_SKIPPED,
    RELEASE_UNWINDING,
    RELEASE_READY,
    RELEASE_STATES
};

/* An entry's latest release, to which the next waiter to get the lock charges the hand-over.
 * That waiter may get there while the releaser is still unwinding, and then leaves it `late`. */
struct last_release {
    _Alignas(64) _Atomic uint32_t stamp; /* A count of releases, and the state below it. */
    _Atomic uint32_t tid, labels, fiber, fraction, epoch;
    _Atomic uint64_t stack, waiter_stack;
    _Atomic int64_t late_ns;
};

struct contention_table contention_table;
static struct last_release last_releases[CONTENTION_BUCKETS * CONTENTION_WAYS];

/* Relaxed: the swap of `stamp` to RELEASE_READY publishes a release's fields. Its earlier states
 * are stored before the program's own unlock, which orders them for the next to get the lock. */
#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* The program's lock is held while these are updated, so their cache misses should overlap. */
static void prefetch_entry(int entry)
{
    arch_prefetch_for_write(&contention_table.entries[entry]);
    arch_prefetch_for_write(&last_releases[entry]);
}

static uint64_t waiters_of(struct arch_pair entry)
{
    return entry.first & MAX_WAITERS;
}

static uintptr_t lock_of(struct arch_pair entry)
{
    return entry.first >> CONTENTION_WAITER_BITS;
}

/* It may be torn; the swap that follows then fails and corrects it. */
static struct arch_pair load_entry(int entry)
{
    const struct arch_pair *pair = &contention_table.entries[entry];
    return (struct arch_pair){__atomic_load_n(&pair->first, __ATOMIC_RELAXED),
                              __atomic_load_n(&pair->second, __ATOMIC_RELAXED)};
}

/* Higher is better, and 0 will not do. A releaser that is still unwinding will come back for its
 * `late_ns`, which should then be of its own lock. */
static int fitness(int entry, uintptr_t lock)
{
    enum { TAKEN, GIVEN_UP, UNWINDING, FREE, OWN };
    struct arch_pair seen = load_entry(entry);
    if (seen.first == 0)
        return LOAD(last_releases[entry].stamp) % RELEASE_STATES == RELEASE_UNWINDING ? UNWINDING
                                                                                      : FREE;
    return lock_of(seen) == lock ? OWN : waiters_of(seen) == 0 ? GIVEN_UP : TAKEN;
}

/* Or -1. Another waiter may enter the lock meanwhile, so its own entry is sought all along. */
static int choose_entry(uintptr_t lock)
{
    int chosen = contention_find((void *)lock), bucket = contention_bucket(lock);
    if (chosen >= 0)
        return chosen;
    for (int entry = bucket, best = 0; entry < bucket + CONTENTION_WAYS; entry++) {
        int fit = fitness(entry, lock);
        chosen = fit > best ? entry : chosen;
        best = fit > best ? fit : best;
    }
    return chosen;
}

static int add_waiter(uintptr_t lock, uint64_t now)
{
    for (int entry; (entry = choose_entry(lock)) >= 0;) {
        struct arch_pair seen = load_entry(entry), wanted = {seen.first + 1, seen.second - now};
        bool is_new = lock_of(seen) != lock;
        if (is_new && waiters_of(seen) != 0)
            continue;
        if (waiters_of(seen) == MAX_WAITERS)
            break;
        if (is_new)
            wanted = (struct arch_pair){lock << CONTENTION_WAITER_BITS | 1, -now};
        if (!arch_swap_pair(&contention_table.entries[entry], &seen, wanted))
            continue;
        if (is_new)
            STORE(last_releases[entry].stamp,
                  LOAD(last_releases[entry].stamp) & -(uint32_t)RELEASE_STATES);
        return entry;
    }
    return -1;
}

/* Removes `leaving` waiters, and takes the accrued wait if `takes`. Returns what it took. */
static int64_t update_entry(int entry, uintptr_t lock, uint64_t now, uint64_t leaving, bool takes)
{
    for (struct arch_pair seen = load_entry(entry);
         lock_of(seen) == lock && waiters_of(seen) >= leaving;) {
        int64_t accrued_wait = (int64_t)(seen.second + waiters_of(seen) * now);
        /* It is negative when another thread, with a later clock, has just been here. */
        int64_t taken = takes && accrued_wait > 0 ? accrued_wait : 0;
        struct arch_pair wanted = {seen.first - leaving,
                                   seen.second + leaving * now - (uint64_t)taken};
        if (waiters_of(wanted) == 0 && accrued_wait <= taken)
            wanted = (struct arch_pair){0, 0};
        if (arch_swap_pair(&contention_table.entries[entry], &seen, wanted))
            return taken;
    }
    return 0;
}

static void send_charge(struct recording *recording, uint32_t tid,
                        const struct wire_contention *record)
{
    if (!record_send(recording, WIRE_CONTENTION, tid, record, sizeof *record, PRIORITY_WAITS))
        recording_lose(recording, WIRE_LOST_CONTENTIONS, 1);
}

void contention_wait_begin(struct lock_wait *waiter, enum wire_reason reason,
                           const volatile void *lock, uint32_t owner, const uint64_t *frame)
{
    struct timed_wait *wait = &waiter->wait;
    wait_begin(wait, reason, (uintptr_t)lock, owner, frame);
    waiter->entry = -1;
    struct recording *recording = recording_now();
    /* A trace needs the entry too: it is how a release knows that it wakes someone. */
    if (wait->epoch == 0 || recording == NULL ||
        (rates_mutex_fraction(recording) == 0 && !recording_traces(recording)))
        return;
    contention_leave(); /* A handler's wait ends the one that it interrupted. */
    waiter->entry = add_waiter((uintptr_t)lock, (uint64_t)wait->start_ns);
    if (waiter->entry >= 0) {
        STORE(last_releases[waiter->entry].waiter_stack, wait->stack);
        this_thread.awaited_entry = waiter->entry;
        signal_fence();
        this_thread.awaited_lock = (uintptr_t)lock;
    } else if (reason != WIRE_ON_FUTEX) {
        recording_lose(recording, WIRE_LOST_CONTENTIONS, 1);
    }
}

void contention_leave_awaited(void)
{
    uintptr_t lock = __atomic_exchange_n(&this_thread.awaited_lock, 0, __ATOMIC_RELAXED);
    if (lock != 0)
        update_entry(this_thread.awaited_entry, lock, (uint64_t)kernel_now(), 1, false);
}

/* Charges the time since the last release to that release. */
static void charge_last_release(struct recording *recording, const struct lock_wait *waiter)
{
    const struct timed_wait *wait = &waiter->wait;
    struct last_release *last = &last_releases[waiter->entry];
    /* Pairs with the swap in contention_release_end. */
    uint32_t stamp = atomic_load_explicit(&last->stamp, memory_order_acquire);
    bool is_charged = stamp % RELEASE_STATES >= RELEASE_UNWINDING;
    /* Leaving may free the entry, and its last release with it, so that comes after reading this.
     */
    int64_t delay_ns =
        update_entry(waiter->entry, wait->object, (uint64_t)wait->end_ns, !is_charged, true);
    if (stamp % RELEASE_STATES == RELEASE_NONE && delay_ns >= NOTABLE_WAIT_NS &&
        wait->reason != WIRE_ON_FUTEX && rates_mutex_fraction(recording) != 0)
        recording_lose(recording, WIRE_LOST_CONTENTIONS, 1);
    if (!is_charged)
        return;

    if (stamp % RELEASE_STATES == RELEASE_UNWINDING) {
        /* In sequential order with the releaser's swap and exchange, so one of them takes it. */
        last->late_ns += delay_ns;
        delay_ns = last->stamp == stamp + 1 ? atomic_exchange(&last->late_ns, 0) : 0;
    }
    struct wire_contention record = {
        .origin = {wait->end_ns, LOAD(last->stack), LOAD(last->labels), LOAD(last->fiber)},
        .lock = wait->object,
        .waiter_stack = wait->stack,
        .delay_ns = delay_ns * LOAD(last->fraction),
        .reason = wait->reason,
        .waiters = (int64_t)waiters_of(load_entry(waiter->entry)) * LOAD(last->fraction)};
    if (delay_ns > 0 && LOAD(last->epoch) == recording->epoch)
        send_charge(recording, LOAD(last->tid), &record);
    update_entry(waiter->entry, wait->object, (uint64_t)wait->end_ns, 1, false);
}

void contention_wait_end(struct lock_wait *waiter, enum lock_outcome outcome)
{
    struct timed_wait *wait = &waiter->wait;
    if (waiter->entry >= 0)
        prefetch_entry(waiter->entry);
    if (outcome == LOCK_REFUSED)
        wait_abandon(wait);
    else
        wait_end(wait, outcome == LOCK_TIMED_OUT);
    if (waiter->entry < 0 || this_thread.awaited_lock == 0)
        return;
    this_thread.awaited_lock = 0;
    signal_fence();
    struct recording *recording = recording_now();
    if (outcome == LOCK_ACQUIRED && recording != NULL)
        charge_last_release(recording, waiter);
    else
        update_entry(waiter->entry, wait->object, (uint64_t)wait->end_ns, 1,
                     /* Nobody need release a futex, so what its waiter leaves would go to another's
                        release. */
                     wait->reason == WIRE_ON_FUTEX);
}

/* One long hold may be a whole incident, so by default the longer that the waiters have waited,
 * the likelier the release is to be recorded. */
static uint32_t fraction_for(const struct recording *recording, struct arch_pair entry,
                             int64_t now_ns)
{
    uint32_t fraction = rates_mutex_fraction(recording);
    int64_t accrued_ns = (int64_t)(entry.second + waiters_of(entry) * (uint64_t)now_ns);
    int64_t certain_ns = (int64_t)waiters_of(entry) * CERTAIN_WAIT_NS;
    if (fraction <= 1 || rates.chosen & RATE_BIT(RATE_MUTEX) || accrued_ns <= certain_ns / fraction)
        return fraction;
    return accrued_ns >= certain_ns ? 1 : (uint32_t)(certain_ns / accrued_ns);
}

void contention_release_begin(struct lock_release *release, enum wire_reason reason,
                              const volatile void *lock, uint32_t woken)
{
    prefetch_entry(contention_bucket((uintptr_t)lock));
    struct recording *recording = thread_recording();
    release->entry = -1;
    if (recording == NULL)
        return;
    if (recording_traces(recording))
        tracing_wake(recording, kernel_now(), (uintptr_t)lock, reason, woken);
    int entry = contention_find(lock);
    if (entry < 0)
        return;

    struct last_release *last = &last_releases[entry];
    int64_t now_ns = quick_clock_for(recording);
    struct arch_pair seen = load_entry(entry);
    uint32_t fraction = fraction_for(recording, seen, now_ns);
    bool is_sampled = fraction != 0 && thread_random_below(fraction) == 0;
    uint32_t stamp = (LOAD(last->stamp) & -(uint32_t)RELEASE_STATES) + RELEASE_STATES +
                     (is_sampled ? RELEASE_UNWINDING : RELEASE_SKIPPED);
    STORE(last->stamp, stamp);
    *release = (struct lock_release){.lock = (uintptr_t)lock,
                                     .entry = is_sampled ? entry : -1,
                                     .reason = reason,
                                     .fraction = fraction,
                                     .stamp = stamp,
                                     .waiters = waiters_of(seen),
                                     .time_ns = now_ns,
                                     .waiter_stack = LOAD(last->waiter_stack)};
    release->delay_ns = update_entry(entry, (uintptr_t)lock, (uint64_t)release->time_ns, 0, true);
}

void contention_release_end(const struct lock_release *release)
{
    struct recording *recording = release->entry >= 0 ? thread_recording() : NULL;
    if (recording == NULL)
        return;
    struct wire_origin origin =
        thread_origin(recording, release->time_ns, stack_here(recording, PRIORITY_WAITS));
    stack_define_object_at(recording, release->lock);

    struct last_release *last = &last_releases[release->entry];
    uint32_t stamp = release->stamp;
    if (LOAD(last->stamp) == stamp) {
        STORE(last->tid, this_thread.tid);
        STORE(last->labels, origin.labels);
        STORE(last->fiber, origin.fiber);
        STORE(last->fraction, release->fraction);
        STORE(last->epoch, recording->epoch);
        STORE(last->stack, origin.stack);
        atomic_compare_exchange_strong(&last->stamp, &stamp, stamp + 1);
    }
    int64_t delay_ns = release->delay_ns + atomic_exchange(&last->late_ns, 0);
    send_charge(
        recording, this_thread.tid,
        &(struct wire_contention){.origin = origin,
                                  .lock = release->lock,
                                  .waiter_stack = release->waiter_stack,
                                  .delay_ns = delay_ns * release->fraction,
                                  .count = release->fraction,
                                  .reason = release->reason,
                                  .waiters = (int64_t)release->waiters * release->fraction});
}
