/* Signal-safe. */
#include "agent/os/tracer.h"

#include <sys/prctl.h>

#include "agent/os/kernel.h"

/* A vfork child shares these with its parent, so it has the second. */
static _Atomic long choosers[2];

void tracer_note_choice(void)
{
    choosers[kernel_in_vfork_child()] = KERNEL(getpid);
}

bool tracer_is_chosen(void)
{
    if (choosers[0] == 0 && choosers[1] == 0)
        return false;
    long pid = KERNEL(getpid);
    return pid == choosers[0] || pid == choosers[1];
}

void tracer_offer(uint64_t pid)
{
    if (!tracer_is_chosen())
        KERNEL(prctl, PR_SET_PTRACER, pid);
}
