/* For each way to wake a thread, one thread waits and another wakes it. They are named
 * "wait-WAY" and "wake-WAY". */
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "asleep.h"

enum way {
    MUTEX,
    RWLOCK,
    COND,
    BROADCAST,
    SEM,
    BARRIER,
    FUTEX,
    JOIN,
    PIPE,
    SOCKETS,
    EVENT,
    POLL,
    EPOLL,
    WAYS
};

static const char *const names[WAYS] = {"mutex",   "rwlock", "cond", "broadcast", "sem",
                                        "barrier", "futex",  "join", "pipe",      "socketpair",
                                        "eventfd", "poll",   "epoll"};

static struct pair {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    pthread_cond_t cond;
    sem_t sem;
    pthread_barrier_t barrier;
    pthread_t waker, waiter;
    atomic_int word, waiter_tid, is_held;
    int ends[2];
    enum way way;
} pairs[WAYS];

static void take_name(const char *role, enum way way)
{
    char name[16];
    snprintf(name, sizeof name, "%s-%s", role, names[way]);
    pthread_setname_np(pthread_self(), name);
}

static void read_channel(const struct pair *pair)
{
    uint64_t value;
    struct epoll_event event = {.events = EPOLLIN};
    if (pair->way == POLL)
        poll(&(struct pollfd){pair->ends[0], POLLIN, 0}, 1, -1);
    if (pair->way == EPOLL) {
        int set = epoll_create1(0);
        epoll_ctl(set, EPOLL_CTL_ADD, pair->ends[0], &event);
        epoll_wait(set, &event, 1, -1);
    }
    if (read(pair->ends[0], &value, sizeof value) <= 0)
        abort();
}

static void *await(void *argument)
{
    struct pair *pair = argument;
    take_name("wait", pair->way);
    pair->waiter_tid = gettid();
    if (pair->way == MUTEX || pair->way == COND || pair->way == BROADCAST) {
        pthread_mutex_lock(&pair->mutex);
        while (pair->word == 0)
            pthread_cond_wait(&pair->cond, &pair->mutex);
        pthread_mutex_unlock(&pair->mutex);
    } else if (pair->way == RWLOCK) {
        pthread_rwlock_rdlock(&pair->rwlock);
    } else if (pair->way == SEM) {
        sem_wait(&pair->sem);
    } else if (pair->way == BARRIER) {
        pthread_barrier_wait(&pair->barrier);
    } else if (pair->way == FUTEX) {
        syscall(SYS_futex, &pair->word, FUTEX_WAIT_PRIVATE, 0, NULL);
    } else if (pair->way == JOIN) {
        pthread_join(pair->waker, NULL);
    } else {
        read_channel(pair);
    }
    return NULL;
}

static void *wake(void *argument)
{
    struct pair *pair = argument;
    take_name("wake", pair->way);
    if (pair->way == MUTEX)
        pthread_mutex_lock(&pair->mutex);
    pthread_rwlock_wrlock(&pair->rwlock);
    pair->is_held = true;
    while (pair->waiter_tid == 0)
        usleep(1000);
    await_sleep(pair->waiter_tid, 20);
    pair->word = 1;
    pthread_rwlock_unlock(&pair->rwlock);
    if (pair->way == MUTEX)
        pthread_mutex_unlock(&pair->mutex);
    else if (pair->way == COND)
        pthread_cond_signal(&pair->cond);
    else if (pair->way == BROADCAST)
        pthread_cond_broadcast(&pair->cond);
    else if (pair->way == SEM)
        sem_post(&pair->sem);
    else if (pair->way == BARRIER)
        pthread_barrier_wait(&pair->barrier);
    else if (pair->way == FUTEX)
        syscall(SYS_futex, &pair->word, FUTEX_WAKE_PRIVATE, 1);
    else if (pair->way >= PIPE && write(pair->ends[1], &(uint64_t){1}, sizeof(uint64_t)) <= 0)
        abort();
    return NULL;
}

static void prepare(struct pair *pair, enum way way)
{
    pair->way = way;
    sem_init(&pair->sem, 0, 0);
    pthread_barrier_init(&pair->barrier, NULL, 2);
    if (way == EVENT || way == EPOLL)
        pair->ends[0] = pair->ends[1] = eventfd(0, 0);
    else if (way == SOCKETS ? socketpair(AF_UNIX, SOCK_STREAM, 0, pair->ends) : pipe(pair->ends))
        abort();
}

int main(void)
{
    for (enum way way = 0; way < WAYS; way++) {
        prepare(&pairs[way], way);
        pthread_create(&pairs[way].waker, NULL, wake, &pairs[way]);
        while (!pairs[way].is_held)
            usleep(1000);
        pthread_create(&pairs[way].waiter, NULL, await, &pairs[way]);
    }
    for (enum way way = 0; way < WAYS; way++) {
        pthread_join(pairs[way].waiter, NULL);
        if (way != JOIN)
            pthread_join(pairs[way].waker, NULL);
    }
    return 0;
}
