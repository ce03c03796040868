// A small server with something for every profile. It prints "ready" and its pids, then obeys
// lines on stdin, answering each with "done N", until stdin ends.
//
//     shop [fork]
//     keep MEBIBYTES | contend TIMES | burn MILLISECONDS | deadlock | stacks COUNT
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <thread>

#define VISIBLE extern "C" __attribute__((noinline))

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;

static volatile unsigned long sink;
static void *volatile last_block;

static long thread_cpu_us()
{
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(long microseconds)
{
    for (long end = thread_cpu_us() + microseconds; thread_cpu_us() < end;)
        for (int i = 0; i < 100000; i++)
            sink = sink + 1;
}

struct Stock {
    __attribute__((noinline)) Stock &operator--()
    {
        spin(4000);
        return *this;
    }
};

VISIBLE void add_up_prices()
{
    spin(12000);
}

VISIBLE void burn_on_request(long milliseconds)
{
    spin(milliseconds * 1000);
}

VISIBLE void print_receipts()
{
    spin(8000);
}

VISIBLE void keep_orders(long mebibytes)
{
    for (long i = 0; i < mebibytes * 16; i++)
        last_block = malloc(65536);
}

VISIBLE void draft_order()
{
    last_block = malloc(65536);
    free(last_block);
    sink = sink + 1;
}

VISIBLE void serve_customers()
{
    pthread_setname_np(pthread_self(), "clerk");
    for (Stock stock;; usleep(30000)) {
        add_up_prices();
        --stock;
        for (int i = 0; i < 16; i++)
            draft_order();
    }
}

VISIBLE void wait_for_delivery()
{
    pthread_setname_np(pthread_self(), "<b>porter");
    sem_t never;
    sem_init(&never, 0, 0);
    for (;;)
        sem_wait(&never);
}

VISIBLE void read_ledger()
{
    pthread_mutex_lock(&ledger_lock);
    pthread_mutex_unlock(&ledger_lock);
    sink = sink + 1;
}

VISIBLE void hold_ledger(long times)
{
    for (long i = 0; i < times; i++) {
        pthread_mutex_lock(&ledger_lock);
        std::thread reader(read_ledger);
        // glibc sets the word to 2 once somebody waits.
        while (__atomic_load_n(&ledger_lock.__data.__lock, __ATOMIC_RELAXED) != 2)
            usleep(100);
        usleep(5000);
        pthread_mutex_unlock(&ledger_lock);
        reader.join();
    }
}

// The shortest contention that can be had, since by default a long one is always recorded.
VISIBLE void touch_ledger()
{
    pthread_mutex_lock(&ledger_lock);
    std::thread reader(read_ledger);
    while (__atomic_load_n(&ledger_lock.__data.__lock, __ATOMIC_RELAXED) != 2)
        continue;
    pthread_mutex_unlock(&ledger_lock);
    reader.join();
}

VISIBLE void take_both(const char *name, pthread_mutex_t *first, pthread_mutex_t *second,
                       pthread_barrier_t *both_hold_one)
{
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(first);
    pthread_barrier_wait(both_hold_one);
    pthread_mutex_lock(second);
    sink = sink + 1;
}

static void deadlock()
{
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, 2);
    std::thread(take_both, "leftie", &left_lock, &right_lock, &barrier).detach();
    std::thread(take_both, "rightie", &right_lock, &left_lock, &barrier).detach();
    for (pthread_mutex_t *lock : {&left_lock, &right_lock})
        while (__atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) != 2)
            usleep(100);
}

// Each path is another stack, which ends in an allocation of 100 bytes.
VISIBLE void branch_out(unsigned long path)
{
    if (path <= 1) {
        last_block = malloc(100);
    } else if (path % 2 == 0) {
        branch_out(path / 2);
        sink = sink + 1;
    } else {
        branch_out(path / 2);
        sink = sink * 3;
    }
}

static void obey(char *line)
{
    char *space = line + strcspn(line, " \n");
    long amount = strtol(space, nullptr, 10);
    *space = '\0';
    if (strcmp(line, "keep") == 0)
        keep_orders(amount);
    else if (strcmp(line, "contend") == 0)
        hold_ledger(amount);
    else if (strcmp(line, "touch") == 0)
        touch_ledger();
    else if (strcmp(line, "burn") == 0)
        burn_on_request(amount);
    else if (strcmp(line, "deadlock") == 0)
        deadlock();
    for (long path = 1; strcmp(line, "stacks") == 0 && path <= amount; path++)
        branch_out(path);
}

int main(int argc, char **argv)
{
    pid_t child = argc > 1 && strcmp(argv[1], "fork") == 0 ? fork() : -1;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;; usleep(30000))
            print_receipts();
    }
    std::thread(serve_customers).detach();
    std::thread(wait_for_delivery).detach();
    printf("ready %d %d\n", getpid(), child);
    fflush(stdout);
    char line[100];
    for (int count = 1; fgets(line, sizeof line, stdin) != nullptr; count++) {
        obey(line);
        printf("done %d\n", count);
        fflush(stdout);
    }
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, nullptr, 0);
    return 0;
}
