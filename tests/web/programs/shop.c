/* Has something for every view: hot code, a leak, a contended lock, and threads that wake each
 * other. With "serve" it works until stdin ends; with "deadlock" two more threads get stuck.
 * With "rest" it works for three seconds and then sleeps until stdin ends. With "crash" it dies,
 * and with "map" it maps much memory and ends. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { CLERKS = 3, ORDERS = 40, RECEIPTS = 24, RECEIPT_BYTES = 1 << 20, BUSY_ROUNDS = 110 };
enum { CELLAR_BYTES = 128 << 20 };

pthread_mutex_t till_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t left_fork = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t right_fork = PTHREAD_MUTEX_INITIALIZER;

/* The agent has these when it is loaded. */
void sonde_gc_begin(void) __attribute__((weak));
void sonde_gc_end(void) __attribute__((weak));

static sem_t ordered, served;
static pthread_barrier_t seated;
static atomic_bool closed;
static void *volatile last_receipt;
static volatile unsigned long sum;

static inline __attribute__((always_inline)) void add_up(void)
{
    for (unsigned long i = 0; i < 100000; i++)
        sum += i; /* The hot line. */
}

static NOINLINE void price_order(void)
{
    struct timespec start;
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        add_up();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 3000000);
}

static NOINLINE void ring_up(void)
{
    static int receipts;
    pthread_mutex_lock(&till_lock);
    usleep(2000);
    if (receipts++ < RECEIPTS)
        last_receipt = malloc(RECEIPT_BYTES);
    pthread_mutex_unlock(&till_lock);
    sum++;
}

static void *clerk(__attribute__((unused)) void *nothing)
{
    pthread_setname_np(pthread_self(), "clerk");
    while (sem_wait(&ordered) == 0 && !closed) {
        ring_up();
        price_order();
        sem_post(&served);
    }
    return NULL;
}

static void *diner(void *first_fork)
{
    pthread_setname_np(pthread_self(), "diner");
    pthread_mutex_lock(first_fork);
    pthread_barrier_wait(&seated);
    pthread_mutex_lock(first_fork == &left_fork ? &right_fork : &left_fork);
    return NULL;
}

static void tidy_up(void)
{
    if (sonde_gc_begin != NULL) {
        sonde_gc_begin();
        usleep(30000);
        sonde_gc_end();
    }
}

static NOINLINE void drop_tray(void)
{
    *(volatile int *)last_receipt = 1; /* The fatal line. */
}

static NOINLINE int fill_cellar(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    return mmap(NULL, CELLAR_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED;
}

static bool has_mode(int argc, char **argv, const char *mode)
{
    return argc > 1 && strcmp(argv[1], mode) == 0;
}

static bool stdin_is_open(bool rests)
{
    static int rounds;
    if (rests && ++rounds > BUSY_ROUNDS) {
        puts("resting");
        fflush(stdout);
        return read(STDIN_FILENO, &(char){0}, 1) > 0;
    }
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 20) <= 0;
}

int main(int argc, char **argv)
{
    pthread_t threads[CLERKS];
    sem_init(&ordered, 0, 0);
    sem_init(&served, 0, 0);
    bool rests = has_mode(argc, argv, "rest");
    if (has_mode(argc, argv, "map"))
        return fill_cellar();
    if (has_mode(argc, argv, "crash"))
        drop_tray();
    if (has_mode(argc, argv, "deadlock")) {
        pthread_barrier_init(&seated, NULL, 2);
        pthread_create(&threads[0], NULL, diner, &left_fork);
        pthread_create(&threads[0], NULL, diner, &right_fork);
    }
    for (int i = 0; i < CLERKS; i++)
        pthread_create(&threads[i], NULL, clerk, NULL);
    for (int order = 0; argc > 1 ? order < 10 || stdin_is_open(rests) : order < ORDERS; order++) {
        for (int i = 0; i < CLERKS; i++)
            sem_post(&ordered);
        for (int i = 0; i < CLERKS; i++)
            sem_wait(&served);
        if (order == 9) {
            tidy_up();
            puts("open");
            fflush(stdout);
        }
    }
    closed = true;
    for (int i = 0; i < CLERKS; i++)
        sem_post(&ordered);
    for (int i = 0; i < CLERKS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
