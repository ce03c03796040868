// One thread holds a lock while others wait for it and time their waits. A waiter's own
// clock gives the most that a wait can have lasted. The least runs from when the holder saw it
// wait. usage: held_locks KIND WAITERS ROUNDS MILLISECONDS
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <sys/syscall.h>
#include <thread>
#include <vector>

/* Another libc has no Abseil, and an old one no C11 threads. */
#if __has_include(<absl/synchronization/mutex.h>)
#include <absl/synchronization/mutex.h>
#define HAS_ABSEIL
#endif
#if __has_include(<threads.h>)
#include <threads.h>
#define HAS_C11
#endif

#include "agent/programs/asleep.h"
#include "agent/programs/clocks.h"

pthread_mutex_t global_mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static std::shared_mutex shared;

struct Kind {
    std::function<void()> hold, release, take, give;
};

struct Waiter {
    std::thread thread;
    pid_t id;
    clockid_t clock;
    int64_t cpu_at_arrival;
};

static std::vector<Waiter> waiters;
static bool waiters_spin;
static std::atomic<int64_t> at_most, at_least, at_least_while_held, squared_us;
static std::atomic<int64_t> seen_waiting_at, released_at;
static std::atomic<int> arrived, round_held, done;

static Kind exclusive(const std::function<void()> &lock, const std::function<void()> &unlock)
{
    return {lock, unlock, lock, unlock};
}

static Kind posix(int (*configure)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    CHECK(configure(&attributes, value) == 0 &&
          pthread_mutex_init(&global_mutex, &attributes) == 0);
    return exclusive([] { CHECK(pthread_mutex_lock(&global_mutex) == 0); },
                     [] { CHECK(pthread_mutex_unlock(&global_mutex) == 0); });
}

static Kind posix_kind(const std::string &name)
{
    if (name == "robust")
        return posix(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    if (name == "inheriting")
        return posix(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    std::map<std::string, int> types = {{"recursive", PTHREAD_MUTEX_RECURSIVE},
                                        {"checking", PTHREAD_MUTEX_ERRORCHECK},
                                        {"adaptive", PTHREAD_MUTEX_ADAPTIVE_NP}};
    Kind kind = posix(pthread_mutexattr_settype, types[name]);
    if (name == "timed")
        kind.take = [] {
            timespec deadline = deadline_after(CLOCK_REALTIME, 100000);
            CHECK(pthread_mutex_timedlock(&global_mutex, &deadline) == 0);
        };
    if (name == "condition") {
        kind.release = [] {
            pthread_cond_wait(&condition, &global_mutex);
            pthread_mutex_unlock(&global_mutex);
        };
        kind.give = [] {
            pthread_cond_signal(&condition);
            pthread_mutex_unlock(&global_mutex);
        };
    }
    return kind;
}

static Kind kind_of(const std::string &name)
{
    CHECK(pthread_spin_init(&spinlock, 0) == 0);
    auto unlock = [] { CHECK(pthread_rwlock_unlock(&rwlock) == 0); };
    if (name == "rwlock")
        return {[] { pthread_rwlock_rdlock(&rwlock); }, unlock,
                [] { pthread_rwlock_wrlock(&rwlock); }, unlock};
    if (name == "shared_mutex")
        return {[] { shared.lock(); }, [] { shared.unlock(); }, [] { shared.lock_shared(); },
                [] { shared.unlock_shared(); }};
    if (name == "spinlock")
        return exclusive([] { pthread_spin_lock(&spinlock); },
                         [] { pthread_spin_unlock(&spinlock); });
#ifdef HAS_C11
    static mtx_t c11;
    CHECK(mtx_init(&c11, mtx_plain) == thrd_success);
    if (name == "c11")
        return exclusive([] { mtx_lock(&c11); }, [] { mtx_unlock(&c11); });
#endif
#ifdef HAS_ABSEIL
    static absl::Mutex abseil;
    if (name == "abseil")
        return exclusive([] { abseil.Lock(); }, [] { abseil.Unlock(); });
#endif
    CHECK(name != "c11" && name != "abseil");
    return posix_kind(name);
}

static void await(const std::atomic<int> &counter, int value)
{
    while (counter < value)
        usleep(200);
}

static bool is_waiting(const Waiter &waiter)
{
    if (waiters_spin)
        return read_clock(waiter.clock) > waiter.cpu_at_arrival + MILLISECONDS(1);
    return sleeping_call(waiter.id) == SYS_futex;
}

extern "C" NAMED void holder(const Kind &kind, int round, int milliseconds)
{
    int count = (int)waiters.size();
    kind.hold();
    round_held = round;
    await(arrived, round * count);
    for (const Waiter &waiter : waiters)
        while (!is_waiting(waiter))
            usleep(200);
    seen_waiting_at = elapsed();
    usleep(1000 * milliseconds);
    released_at = elapsed();
    at_least_while_held += count * (released_at - seen_waiting_at);
    kind.release();
}

extern "C" NAMED void waiter(const Kind &kind, Waiter &self)
{
    self.id = gettid();
    CHECK(pthread_getcpuclockid(pthread_self(), &self.clock) == 0);
    self.cpu_at_arrival = thread_cpu();
    arrived++;
    int64_t start = elapsed();
    kind.take();
    int64_t waited = elapsed() - start;
    at_most += waited;
    squared_us += (waited / 1000) * (waited / 1000);
    at_least += released_at - seen_waiting_at;
    released_at = elapsed();
    kind.give();
}

int main(int argc, char **argv)
{
    CHECK(argc == 5);
    Kind kind = kind_of(argv[1]);
    int count = atoi(argv[2]), rounds = atoi(argv[3]);
    waiters_spin = strcmp(argv[1], "spinlock") == 0;
    waiters.resize(count);
    for (Waiter &each : waiters)
        each.thread = std::thread([&] {
            for (int round = 1; round <= rounds; round++, done++) {
                await(round_held, round);
                waiter(kind, each);
            }
        });
    for (int round = 1; round <= rounds; round++) {
        holder(kind, round, atoi(argv[4]));
        await(done, round * count);
    }
    for (Waiter &each : waiters)
        each.thread.join();
    report("at_most", at_most);
    report("at_least", at_least);
    report("at_least_while_held", at_least_while_held);
    report("squared_us", squared_us);
    return 0;
}
