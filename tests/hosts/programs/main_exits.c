/* The main thread leaves with pthread_exit. The process must keep running, and then
 * end with status 0, running its exit handlers, when the last worker returns. */
#include "common.h"
#include <stdatomic.h>

enum { WORKERS = 2 };
static atomic_int finished;

static void *work(void *argument)
{
    FOR_SECONDS (1.1)
        mixed_work();
    finished++;
    return argument;
}

static void at_process_exit(void)
{
    CHECK(finished == WORKERS);
    compute_for(0.5);
    report_ok();
}

int main(void)
{
    CHECK(atexit(at_process_exit) == 0);
    for (int i = 0; i < WORKERS; i++)
        CHECK(pthread_detach(start_thread(work, NULL)) == 0);
    pthread_exit(NULL);
}
