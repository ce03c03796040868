/* For scenes that must keep their samples. Each prints the CPU time that it spent in `work`. */
#ifndef MEASURED_H
#define MEASURED_H

#include <sys/syscall.h>

#include "agent/programs/scenes.h"

/* Touches no memory, so it runs in any state. */
static NOINLINE __attribute__((no_stack_protector)) void work(void)
{
    spin(150000000);
}

static inline int64_t thread_cpu_ns(void)
{
    struct timespec time;
    /* Not through the vDSO, whose call would be dispatched in some scenes. */
    CHECK(syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time) == 0);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline void measure(void (*call_work)(void))
{
    int64_t start_ns = thread_cpu_ns();
    call_work();
    dprintf(STDERR_FILENO, "worked for %lld ns\n", (long long)(thread_cpu_ns() - start_ns));
}

static inline void *measure_in_thread(void *argument)
{
    measure(work);
    return argument;
}

#endif
