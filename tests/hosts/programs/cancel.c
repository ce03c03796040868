/* Cancels threads blocked at cancellation points and expects their clean-up to run.
 * A thread that only computes, allocates and locks must not be cancelled until it asks. */
#include "common.h"
#include <poll.h>
#include <semaphore.h>

enum way { READ, SLEEP, POLL, SEMAPHORE, CONDITION, WAYS };

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t never_posted;
static int empty_pipe[2];
static bool cleaned_up, finished_work;

static void unlock_mutex(void *unused)
{
    (void)unused;
    cleaned_up = pthread_mutex_unlock(&mutex) == 0;
}

static void block(enum way way)
{
    char byte;
    switch (way) {
    case READ:
        CHECK(read(empty_pipe[0], &byte, 1) == -1);
        break;
    case SLEEP:
        nanosleep(&(struct timespec){.tv_sec = 100}, NULL);
        break;
    case POLL:
        poll(NULL, 0, -1);
        break;
    case SEMAPHORE:
        sem_wait(&never_posted);
        break;
    default:
        pthread_cond_wait(&condition, &mutex);
        break;
    }
}

static void *block_forever(void *way)
{
    CHECK(pthread_mutex_lock(&mutex) == 0);
    pthread_cleanup_push(unlock_mutex, NULL);
    for (;;)
        block(*(enum way *)way);
    pthread_cleanup_pop(0);
    return NULL;
}

static void *work_with_cancel_pending(void *argument)
{
    CHECK(pthread_cancel(pthread_self()) == 0);
    FOR_SECONDS (0.02) {
        CHECK(pthread_mutex_lock(&mutex) == 0);
        mixed_work();
        CHECK(pthread_mutex_unlock(&mutex) == 0);
    }
    finished_work = true;
    pthread_testcancel();
    return argument;
}

int main(void)
{
    CHECK(pipe(empty_pipe) == 0 && sem_init(&never_posted, 0, 0) == 0);
    FOR_SECONDS (1.2) {
        for (enum way way = READ; way < WAYS; way++) {
            cleaned_up = false;
            pthread_t thread = start_thread(block_forever, &way);
            compute_for(0.002);
            CHECK(pthread_cancel(thread) == 0);
            CHECK(join_thread(thread) == PTHREAD_CANCELED && cleaned_up);
        }
        finished_work = false;
        CHECK(join_thread(start_thread(work_with_cancel_pending, NULL)) == PTHREAD_CANCELED);
        CHECK(finished_work);
    }
    return report_ok();
}
