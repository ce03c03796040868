/* Schedules makecontext fibers in two threads. The fibers allocate, lock and yield on
 * guarded stacks that start out full of old data and are unmapped afterwards. */
#include "common.h"
#include <ucontext.h>

enum { FIBERS = 16, TURNS = 40, STACK_SIZE = 64 << 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static __thread ucontext_t *scheduler, *running;
static __thread int turns_taken;

static void fiber_body(void)
{
    for (int turn = 0; turn < TURNS; turn++) {
        if (turn % 8 == 0) {
            CHECK(pthread_mutex_lock(&mutex) == 0);
            churn_heap();
            CHECK(pthread_mutex_unlock(&mutex) == 0);
        }
        turns_taken++;
        CHECK(swapcontext(running, scheduler) == 0);
    }
}

NOINLINE static void make_fiber(ucontext_t *fiber, char *stack)
{
    CHECK(getcontext(fiber) == 0);
    fiber->uc_stack = (stack_t){.ss_sp = memset(stack, 0xa5, STACK_SIZE), .ss_size = STACK_SIZE};
    fiber->uc_link = scheduler;
    makecontext(fiber, fiber_body, 0);
}

static void run_batch(void)
{
    ucontext_t home, fibers[FIBERS];
    char *stacks[FIBERS];
    scheduler = &home;
    turns_taken = 0;
    for (int i = 0; i < FIBERS; i++)
        make_fiber(&fibers[i], stacks[i] = map_guarded(STACK_SIZE));
    for (int i = 0; i < FIBERS * (TURNS + 1); i++)
        CHECK(swapcontext(scheduler, running = &fibers[i % FIBERS]) == 0);
    for (int i = 0; i < FIBERS; i++)
        unmap_guarded(stacks[i], STACK_SIZE);
    scheduler = running = NULL;
    CHECK(turns_taken == FIBERS * TURNS);
}

int main(void)
{
    struct crew second;
    crew_start(&second, 1, run_batch);
    FOR_SECONDS (1.5)
        run_batch();
    crew_stop(&second);
    return report_ok();
}
