/* Until its input ends: computes a little, leaks, and holds a lock that another
 * thread wants. The function that computes has a long name of wide characters. */
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define SEPARATE static __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

static void rest(long ms)
{
    nanosleep(&(struct timespec){0, ms * 1000000}, NULL);
}

SEPARATE void compute(void) __asm__("compute_計算計算計算計算計算計算計算計算計算計算計算計算");
SEPARATE void compute(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 100; clock() < end;)
        for (volatile int i = 0; i < 500000; i++)
            continue;
}

/* Blocks this large are always sampled, and cost nothing while they are untouched. */
SEPARATE void keep_once(void)
{
    kept = malloc(256 << 20);
}

SEPARATE void leak(void)
{
    kept = malloc(4 << 20);
}

SEPARATE void hold_lock(void)
{
    pthread_mutex_lock(&lock);
    rest(60);
    pthread_mutex_unlock(&lock);
    kept = NULL;
}

static void *want_lock(void *unused)
{
    for (;; rest(10)) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    keep_once();
    pthread_create(&thread, NULL, want_lock, NULL);
    do {
        compute();
        leak();
        hold_lock();
    } while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 30) == 0);
    return 0;
}
