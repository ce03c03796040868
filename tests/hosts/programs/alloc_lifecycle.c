/* Allocates at the edges of life: before and in constructors, in every round of
 * thread-specific destructors, and during exit while other threads are still running. */
#include "common.h"
#include <limits.h>

static pthread_key_t key;
static char *earliest;
static int destructor_rounds;
static bool atexit_ran;
static struct crew never_stopped;

static void before_constructors(void)
{
    earliest = calloc(1, 1 << 20);
}
__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = before_constructors;

__attribute__((constructor)) static void at_start(void)
{
#ifdef ON_MUSL /* It has no earlier stage. */
    before_constructors();
#endif
    CHECK(earliest != NULL && earliest[12345] == 0);
    strcpy(earliest, "early");
    earliest = realloc(earliest, 2 << 20);
    crew_start(&never_stopped, 2, churn_heap);
}

static void at_thread_exit(void *value)
{
    free(value);
    mixed_work();
    if (++destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        CHECK(pthread_setspecific(key, malloc(50000)) == 0);
}

static void *leave_value_behind(void *value)
{
    CHECK(pthread_setspecific(key, value) == 0);
    return NULL;
}

static void at_process_exit(void)
{
    FOR_SECONDS (0.15)
        churn_heap();
    atexit_ran = true;
}

__attribute__((destructor)) static void at_end(void)
{
    FOR_SECONDS (0.15)
        churn_heap();
    CHECK(atexit_ran && strcmp(earliest, "early") == 0);
    free(earliest);
    report_ok();
}

int main(void)
{
    CHECK(atexit(at_process_exit) == 0 && pthread_key_create(&key, at_thread_exit) == 0);
    FOR_SECONDS (0.9) {
        destructor_rounds = 0;
        join_thread(start_thread(leave_value_behind, malloc(50000)));
        CHECK(destructor_rounds == PTHREAD_DESTRUCTOR_ITERATIONS);
    }
    return 0;
}
