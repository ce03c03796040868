/* Computes, allocates and locks in threads whose PTHREAD_STACK_MIN stacks are nearly
 * full. An optional argument gives the bytes left free (default 2048). */
#include "common.h"
#include <alloca.h>
#include <limits.h>

#ifdef ON_MUSL /* Its least is no more than the headroom. */
#define SMALLEST_STACK 8192
#else
#define SMALLEST_STACK PTHREAD_STACK_MIN
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t headroom = 2048;

NOINLINE static void work(void)
{
    mixed_work();
    CHECK(pthread_mutex_lock(&mutex) == 0);
    spin(5000);
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static void *fill_stack_and_work(void *argument)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &lowest, &size) == 0);
    pthread_attr_destroy(&attributes);

    size_t available = (uintptr_t)&size - (uintptr_t)lowest;
    CHECK(available > headroom);
    size_t length = available - headroom;
    char *ballast = memset(alloca(length), 0x33, length);
    keep(ballast);
    FOR_SECONDS (1.1)
        work();
    CHECK(ballast[0] == 0x33 && ballast[length - 1] == 0x33);
    return argument;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        headroom = strtoul(argv[1], NULL, 10);
    work(); /* Does one-time library set-up on a roomy stack. */

    pthread_attr_t attributes;
    pthread_t threads[3];
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, SMALLEST_STACK) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK(pthread_create(&threads[i], &attributes, fill_stack_and_work, NULL) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
    return report_ok();
}
