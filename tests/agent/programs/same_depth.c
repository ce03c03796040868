/* Two callers reach one function with the stack pointer at the same address, as alloca allows.
 * The first one's return address is still lying in the unwritten block of the second. */
#include <alloca.h>

#include "agent/programs/clocks.h"

static char *bottom;
static void *volatile kept;

static NAMED void work(void)
{
    kept = malloc(1 << 20);
    usleep(20000);
}

static NAMED void descend(void)
{
    char *block = alloca((size_t)((char *)__builtin_frame_address(0) - bottom));
    __asm__ volatile("" : : "r"(block));
    work();
}

static NAMED void from_large_frame(void)
{
    char padding[16384];
    __asm__ volatile("" : : "r"(padding));
    descend();
}

static NAMED void from_small_frame(void)
{
    descend();
}

int main(void)
{
    void (*volatile callers[])(void) = {from_large_frame, from_small_frame};
    bottom = (char *)__builtin_frame_address(0) - 32768;
    for (volatile int i = 0; i < 10; i++)
        callers[i % 2]();
    return 0;
}
