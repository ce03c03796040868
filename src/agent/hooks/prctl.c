/* prctl: a thread's new name, a seccomp filter, and a ban on the processor's counter. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "agent/core/signals.h"
#include "agent/core/thread.h"
#include "agent/hooks/sandbox.h"
#include "agent/os/next.h"
#include "agent/os/sandbox.h"
#include "agent/start/environment.h"
#include "agent/start/lifecycle.h"

/* If the probe is forbidden already, a null pointer is still caught, and that is how programs ask
 * whether filters exist. */
static bool can_read(const void *address)
{
    return address != NULL &&
           (kernel_forbidden[SYS_rt_sigprocmask] || kernel_can_read((uintptr_t)address));
}

static bool is_readable(const struct sock_fprog *filter)
{
    return can_read(filter) && filter->len > 0 && can_read(filter->filter) &&
           can_read(filter->filter + filter->len - 1);
}

static void note_refusal(void)
{
    struct recording *recording = recording_now();
    if (recording != NULL)
        recording->segment.header->flags |= WIRE_SIGNAL_REFUSED;
}

/* The thread is about to be killed for reading the processor's counter, as the vDSO does too. */
static void stop_for_want_of_counter(void)
{
    note_refusal();
    recording_page.current = NULL;
    kernel_fast_clock = NULL;
}

void before_sandbox(bool is_strict, long address)
{
    const struct sock_fprog *filter = (const struct sock_fprog *)address;
    /* A vfork child's filter is not its parent's. The child of a raw clone has memory of its
     * own, with no recording in it, and perhaps a lock that nobody will release. */
    bool is_child = kernel_in_vfork_child();
    if ((!is_strict && !is_readable(filter)) || (is_child && recording_now() != NULL))
        return;

    if (!is_child)
        lifecycle_lock();
    sandbox_expect(is_strict ? NULL : filter);
    environment_mark_sandbox();
    if (is_strict)
        stop_for_want_of_counter();
    if (is_strict || kernel_forbidden[SYS_rt_sigreturn]) {
        note_refusal(); /* No handler could return. */
        signals_give_up();
    }
    if (!is_child)
        lifecycle_unlock();
}

/* The parameters stand for the variable ones. */
EXPORT int wrapped_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int wrapped_prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_SECCOMP && (a == SECCOMP_MODE_STRICT || a == SECCOMP_MODE_FILTER))
        before_sandbox(a == SECCOMP_MODE_STRICT, b);
    if (option == PR_SET_TSC && a == PR_TSC_SIGSEGV && !kernel_in_vfork_child())
        stop_for_want_of_counter();
    int result = NEXT(prctl)(option, a, b, c, d);
    if (option == PR_SET_NAME && !kernel_in_vfork_child())
        threads_renamed();
    return result;
}
