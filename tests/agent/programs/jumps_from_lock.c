/* A thread leaves a lock wait by a jump from its signal handler, and then lives on. Much later
 * another thread waits for the same lock. */
#include <setjmp.h>
#include <stdatomic.h>

#include "agent/programs/clocks.h"
#include "support/mutex_sleeper.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sigjmp_buf way_out;
static _Atomic int64_t waited;
static _Atomic int has_jumped;

static void jump(int number)
{
    siglongjmp(way_out, number);
}

static void *give_up(void *argument)
{
    int64_t start = elapsed();
    if (sigsetjmp(way_out, 1) == 0)
        pthread_mutex_lock(&mutex);
    waited += elapsed() - start;
    has_jumped = 1;
    pause();
    return argument;
}

static void *take(void *argument)
{
    int64_t start = elapsed();
    pthread_mutex_lock(&mutex);
    waited += elapsed() - start;
    pthread_mutex_unlock(&mutex);
    return argument;
}

/* Returns holding the lock, once the new thread waits for it. */
static pthread_t hold_against(void *(*routine)(void *))
{
    pthread_mutex_lock(&mutex);
    pthread_t thread = start_thread(routine, NULL);
    while (!mutex_has_sleeper(&mutex))
        usleep(200);
    usleep(20000);
    return thread;
}

int main(void)
{
    signal(SIGUSR1, jump);
    pthread_kill(hold_against(give_up), SIGUSR1);
    while (!has_jumped)
        usleep(200);
    pthread_mutex_unlock(&mutex);

    usleep(500000);
    pthread_t thread = hold_against(take);
    pthread_mutex_unlock(&mutex);
    join_thread(thread);
    report("waited", waited);
    return 0;
}
