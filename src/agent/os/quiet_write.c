/* Signal-safe. */
#include "agent/os/quiet_write.h"

#include <signal.h>
#include <time.h>

#include "agent/os/kernel.h"

uint64_t quiet_write_begin(void)
{
    return kernel_mask(SIG_BLOCK, kernel_signal_bit(SIGPIPE) | kernel_signal_bit(SIGXFSZ));
}

void quiet_write_end(uint64_t mask, long result)
{
    uint64_t raised = kernel_signal_bit(result == -EPIPE ? SIGPIPE : SIGXFSZ);
    if (result == -EPIPE || result == -EFBIG)
        KERNEL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    kernel_mask(SIG_SETMASK, mask);
}
