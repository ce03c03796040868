#include "symbols/elf/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sigaction earlier;
static uintptr_t page_size;
static _Thread_local volatile unsigned depth, faults;

static bool put_zeros_at(const void *address)
{
    void *page = (void *)((uintptr_t)address & -page_size);
    return mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) != MAP_FAILED;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    if (depth > 0 && info->si_code == BUS_ADRERR && put_zeros_at(info->si_addr)) {
        faults++;
    } else {
        sigaction(number, &earlier, NULL);
        raise(number);
    }
    errno = saved;
}

static void install(void)
{
    page_size = getpagesize();
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              &earlier);
}

unsigned guard_enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local bool is_prepared;
    if (!is_prepared) {
        pthread_once(&once, install);
        /* A fault that is blocked kills the process. */
        sigset_t bus;
        sigemptyset(&bus);
        sigaddset(&bus, SIGBUS);
        pthread_sigmask(SIG_UNBLOCK, &bus, NULL);
        is_prepared = true;
    }
    depth++;
    return faults;
}

void guard_leave(void)
{
    depth--;
}

unsigned guard_faults(void)
{
    return faults;
}
