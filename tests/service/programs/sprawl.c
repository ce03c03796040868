/* Makes many rows of each kind. It obeys lines on stdin, as shop does.
 *
 *     children|stacks|same|deep|threads|locks|tenants COUNT
 *     resource NAME
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <sonde.h>

enum { BLOCK_BYTES = 1000, STACKS_OF_A_CHILD = 400, LONG_PATH_BITS = 40, MOST_LOCKS = 10000 };

static void *volatile block;
static volatile unsigned long sink;

static __thread bool parks;
static sem_t parked;

static void park(void)
{
    sem_post(&parked);
    for (;;)
        sleep(1000);
}

/* As long a name as C++ templates give. */
#define TIMES_8(text) text text text text text text text text
static void descend(unsigned long path) __asm__("descend" TIMES_8(TIMES_8("_further")));

/* Each path is another stack, which ends in one allocation. */
__attribute__((noinline)) static void descend(unsigned long path)
{
    if (path <= 1) {
        block = malloc(BLOCK_BYTES);
        free(block);
        if (parks)
            park();
        sink = sink + 2;
    } else if (path % 2 == 0) {
        descend(path / 2);
        sink = sink + 1;
    } else {
        descend(path / 2);
        sink = sink * 3;
    }
}

static void *descend_and_park(void *unused)
{
    parks = true;
    descend(1UL << LONG_PATH_BITS);
    return unused;
}

static void run_child(void)
{
    if (fork() == 0) {
        for (unsigned long path = 1; path <= STACKS_OF_A_CHILD; path++)
            descend(path);
        _exit(0);
    }
    wait(NULL);
}

/* The lock has no name, and its holder waits for it in vain. */
static void wait_for_a_new_lock(void)
{
    static pthread_mutex_t *locks;
    locks = locks != NULL ? locks + 1 : calloc(MOST_LOCKS, sizeof(pthread_mutex_t));
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    pthread_mutex_lock(locks);
    pthread_mutex_timedlock(locks, &until);
    pthread_mutex_unlock(locks);
}

static void serve_tenant(unsigned long number)
{
    char name[32];
    snprintf(name, sizeof name, "t%lu", number);
    sonde_label_push("tenant-id", name);
    descend(1);
    sonde_label_pop();
}

static void obey(const char *order, const char *argument)
{
    static unsigned long serial;
    if (strcmp(order, "resource") == 0)
        sonde_resource_add(argument, 1, 7);
    for (long left = strtol(argument, NULL, 10); left > 0; left--) {
        if (strcmp(order, "children") == 0)
            run_child();
        else if (strcmp(order, "stacks") == 0)
            descend(++serial);
        else if (strcmp(order, "same") == 0)
            descend(1);
        else if (strcmp(order, "deep") == 0)
            descend(++serial | 1UL << LONG_PATH_BITS);
        else if (strcmp(order, "threads") == 0 &&
                 pthread_create(&(pthread_t){0}, NULL, descend_and_park, NULL) == 0)
            sem_wait(&parked);
        else if (strcmp(order, "locks") == 0)
            wait_for_a_new_lock();
        else if (strcmp(order, "tenants") == 0)
            serve_tenant(++serial);
    }
}

int main(void)
{
    sem_init(&parked, 0, 0);
    printf("ready %d -1\n", getpid());
    fflush(stdout);
    char order[32];
    char argument[64];
    for (int count = 1; scanf("%31s %63s", order, argument) == 2; count++) {
        obey(order, argument);
        printf("done %d\n", count);
        fflush(stdout);
    }
    return 0;
}
