/* Calls libc through the linker's stubs. With LD_BIND_NOT, the loader resolves every call anew. */
#include "agent/programs/clocks.h"

static NAMED void call_lazily(void)
{
    clockid_t clock;
    CHECK(pthread_getcpuclockid(pthread_self(), &clock) == 0);
    while (read_clock(by_ticks(clock)) < MILLISECONDS(300))
        for (int i = 0; i < 1000; i++)
            CHECK(labs(i) == i);
}

int main(void)
{
    call_lazily();
    return report_ok();
}
