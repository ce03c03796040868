/* The table of contended locks. In the model, each nanosecond that each waiter waits goes to the
 * turn of the lock's latest holder, and a turn is told by its stack. */
#include "agent/samplers/contention.h"

#include <sched.h>
#include <string.h>

#include "agent/os/hash.h"
#include "lockfree/harness.h"

enum { LOCKS = 3, ACTORS = 12, TURNS = 100000 };

static int64_t expected[TURNS], charged[TURNS];
static uint64_t turns;

static void take(const struct wire_record *record)
{
    const struct wire_contention *charge = (const void *)record->body;
    REQUIRE(record->type == WIRE_CONTENTION && charge->origin.stack < TURNS);
    charged[charge->origin.stack] += charge->delay_ns;
}

/* Locks that share a bucket. Their memory is never touched. */
static const void *lock_at(int index)
{
    uintptr_t address = 4096;
    for (int bucket = contention_bucket(address); index > 0;)
        index -= contention_bucket(address += 8) == bucket;
    return (const void *)address;
}

static void check_nothing_is_left(void)
{
    drain(take);
    for (int entry = 0; entry < CONTENTION_BUCKETS * CONTENTION_WAYS; entry++)
        REQUIRE(contention_table.entries[entry].first == 0);
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_CONTENTIONS] == 0);
}

/* One thread plays many, by changing `this_thread`. */
static struct actor {
    struct agent_thread this_thread;
    struct lock_wait waiter;
    struct lock *awaited;
} actors[ACTORS];

static struct lock {
    const void *address;
    int waiters;
    uint64_t turn;
    bool is_free, is_unwinding;
    struct lock_release release;
    uint64_t released_turn;
} locks[LOCKS];

static void begin_wait(struct actor *actor, struct lock *lock)
{
    this_thread = actor->this_thread;
    contention_wait_begin(&actor->waiter, WIRE_ON_MUTEX, lock->address, 0, NULL);
    actor->this_thread = this_thread;
    actor->awaited = lock;
    lock->waiters++;
}

static void end_wait(struct actor *actor)
{
    struct lock *lock = actor->awaited;
    this_thread = actor->this_thread;
    if (lock->is_free) {
        contention_wait_end(&actor->waiter, LOCK_ACQUIRED);
        lock->turn = ++turns;
    } else if (thread_random_below(2) == 0) {
        contention_wait_end(&actor->waiter, LOCK_TIMED_OUT);
    } else {
        /* A handler waits for the same lock, and then returns to the wait that it interrupted. */
        struct lock_wait inner;
        contention_wait_begin(&inner, WIRE_ON_MUTEX, lock->address, 0, NULL);
        contention_wait_end(&inner, LOCK_TIMED_OUT);
        contention_wait_end(&actor->waiter, LOCK_TIMED_OUT);
    }
    actor->this_thread = this_thread;
    actor->awaited = NULL;
    lock->is_free = false;
    lock->waiters--;
}

static void release_by_halves(struct lock *lock)
{
    if (lock->is_unwinding) {
        test_stack = lock->released_turn;
        contention_release_end(&lock->release);
        lock->is_unwinding = false;
    } else if (!lock->is_free) {
        contention_release_begin(&lock->release, WIRE_ON_MUTEX, lock->address, 1);
        lock->released_turn = lock->turn;
        lock->is_unwinding = true;
        lock->is_free = lock->waiters > 0;
        lock->turn = lock->is_free ? lock->turn : ++turns;
    }
}

static void play(const void *const addresses[LOCKS])
{
    rates.mutex_fraction = 1;
    for (int i = 0; i < LOCKS; i++)
        locks[i] = (struct lock){.address = addresses[i], .turn = ++turns};
    for (uint64_t step = 1; turns < TURNS - 100; step++) {
        uint64_t random = hash64(hash64(step));
        struct actor *actor = &actors[(random >> 8) % ACTORS];
        struct lock *lock = &locks[(random >> 24) % LOCKS];
        if (random % 3 == 0)
            release_by_halves(lock);
        else if (actor->awaited != NULL)
            end_wait(actor);
        else
            begin_wait(actor, lock);
        int64_t passed_ns = (int64_t)(random >> 54);
        test_clock_ns += passed_ns;
        for (int i = 0; i < LOCKS; i++)
            expected[locks[i].turn] += locks[i].waiters * passed_ns;
        drain(take);
    }
    for (int i = 0; i < ACTORS; i++)
        if (actors[i].awaited != NULL)
            end_wait(&actors[i]);
    for (int i = 0; i < 4 * LOCKS; i++)
        release_by_halves(&locks[i % LOCKS]);
    check_nothing_is_left();
    REQUIRE(memcmp(expected, charged, sizeof charged) == 0);
}

ISOLATED_TEST(each_turn_is_charged_what_its_waiters_lost)
{
    play((const void *[LOCKS]){(void *)64, (void *)128, (void *)192});
}

ISOLATED_TEST(so_it_is_when_locks_share_a_bucket)
{
    play((const void *[LOCKS]){lock_at(0), lock_at(1), (void *)64});
}

ISOLATED_TEST(a_wait_that_finds_no_entry_is_counted)
{
    rates.mutex_fraction = 1;
    for (int i = 0; i <= CONTENTION_WAYS; i++)
        begin_wait(&actors[i], &(struct lock){.address = lock_at(i)});
    REQUIRE(contention_find(lock_at(CONTENTION_WAYS)) < 0);
    REQUIRE(test_recording.segment.header->lost[WIRE_LOST_CONTENTIONS] == 1);
}

enum { ROUNDS = 150, HOLD_NS = 1000, HAND_OVER_NS = 10 };

static _Atomic int arrivals, finishes, releases;

static void await(_Atomic int *counter, int value)
{
    while (*counter < value)
        sched_yield();
}

/* In each round all arrive at once, and then have the lock in turn. Only holders move the clock. */
static void take_a_turn(int thread)
{
    static int rounds[THREADS];
    int first = rounds[thread]++ * THREADS;
    await(&finishes, first);
    /* The thread that drains may be kept off the CPU, and a full ring would lose charges. */
    const struct wire_ring *ring = &test_recording.segment.ring;
    while (wire_ring_used(ring) > ring->capacity / 2)
        sched_yield();
    struct lock_wait waiter;
    contention_wait_begin(&waiter, WIRE_ON_MUTEX, &releases, 0, NULL);
    int turn = arrivals++;
    await(&arrivals, first + THREADS);
    await(&releases, turn);
    contention_wait_end(&waiter, LOCK_ACQUIRED);
    test_clock_ns += HOLD_NS;
    struct lock_release release;
    contention_release_begin(&release, WIRE_ON_MUTEX, &releases, 1);
    test_clock_ns += HAND_OVER_NS;
    releases++;
    contention_release_end(&release);
    finishes++;
}

ISOLATED_TEST(threads_are_charged_all_the_time_that_they_lost)
{
    rates.mutex_fraction = 1;
    run_threads(take_a_turn, ROUNDS, NULL, take);
    check_nothing_is_left();
    REQUIRE(charged[0] == (int64_t)ROUNDS * THREADS * (THREADS - 1) / 2 * (HOLD_NS + HAND_OVER_NS));
}

static void wait_and_give_up(__attribute__((unused)) int thread)
{
    struct lock_wait waiter;
    const void *lock = locks[thread_random_below(2)].address;
    contention_wait_begin(&waiter, WIRE_ON_MUTEX, lock, 0, NULL);
    contention_wait_end(&waiter, LOCK_TIMED_OUT);
}

ISOLATED_TEST(threads_and_their_handlers_leave_no_waiter_behind)
{
    rates.mutex_fraction = 1;
    for (int i = 0; i < 2; i++)
        locks[i].address = lock_at(i);
    run_threads(wait_and_give_up, 100000, wait_and_give_up, take);
    check_nothing_is_left();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_turn_is_charged_what_its_waiters_lost),
        cmocka_unit_test(so_it_is_when_locks_share_a_bucket),
        cmocka_unit_test(a_wait_that_finds_no_entry_is_counted),
        cmocka_unit_test(threads_are_charged_all_the_time_that_they_lost),
        cmocka_unit_test(threads_and_their_handlers_leave_no_waiter_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
