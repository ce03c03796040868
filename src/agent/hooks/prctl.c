/* prctl: a thread's new name, and a seccomp filter. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "agent/core/signals.h"
#include "agent/core/thread.h"
#include "agent/hooks/sandbox.h"
#include "agent/os/next.h"
#include "agent/os/sandbox.h"
#include "agent/start/lifecycle.h"

void before_sandbox(bool is_strict, long address)
{
    const struct sock_fprog *filter = (const struct sock_fprog *)address;
    /* A vfork child's filter is not its parent's. If the probe is forbidden already, a null
     * pointer is still caught, and that is how programs ask whether filters exist. */
    bool is_readable = filter != NULL &&
                       (kernel_forbidden[SYS_rt_sigprocmask] || kernel_can_read((uintptr_t)filter));
    if ((!is_strict && (!is_readable || filter->filter == NULL)) || kernel_in_vfork_child())
        return;

    lifecycle_lock();
    sandbox_expect(is_strict ? NULL : filter);
    if (is_strict || kernel_forbidden[SYS_rt_sigreturn]) {
        /* No handler could return; and strict mode takes the processor's counter away too. */
        struct recording *recording = recording_now();
        if (recording != NULL)
            recording->segment.header->flags |= WIRE_SIGNAL_REFUSED;
        if (is_strict)
            recording_page.current = NULL;
        signals_give_up();
    }
    lifecycle_unlock();
}

/* The parameters stand for the variable ones. */
EXPORT int wrapped_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int wrapped_prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || a == SECCOMP_MODE_FILTER))
        before_sandbox(a == SECCOMP_MODE_STRICT, b);
    int result = NEXT(prctl)(option, a, b, c, d);
    if (option == PR_SET_NAME && !kernel_in_vfork_child())
        threads_renamed();
    return result;
}
