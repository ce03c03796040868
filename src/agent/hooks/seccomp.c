#include "agent/hooks/seccomp.h"

#include "agent/core/quick_clock.h"
#include "agent/core/signal_fatal.h"
#include "agent/os/sandbox.h"
#include "agent/start/environment.h"
#include "agent/start/lifecycle.h"

/* A null pointer is how programs ask whether filters exist. */
static bool is_readable(const struct sock_fprog *filter)
{
    return kernel_may_read(filter) && filter->len > 0 && kernel_may_read(filter->filter) &&
           kernel_may_read(filter->filter + filter->len - 1);
}

static void report(enum wire_flag flag)
{
    struct recording *recording = recording_now();
    if (recording != NULL)
        recording->segment.header->flags |= flag;
}

/* Strict mode leaves a thread no clock at all. */
static void stop_recording(void)
{
    report(WIRE_STOPPED_BY_SANDBOX);
    recording_page.current = NULL;
    quick_clock_give_up();
}

static bool lets_crash_end(const struct sock_fprog *filter)
{
    for (int call = 0; call < KERNEL_CALL_COUNT; call++)
        if (fatal_needs_call(call) && !sandbox_allows(filter, call))
            return false;
    return true;
}

void seccomp_prepare(bool is_strict, long address)
{
    const struct sock_fprog *filter = (const struct sock_fprog *)address;
    /* A vfork child's filter is not its parent's. The child of a raw clone has memory of its
     * own, with no recording in it, and perhaps a lock that nobody will release. */
    bool is_child = kernel_in_vfork_child();
    if (!is_strict && !is_readable(filter))
        return;
    if (is_child)
        fatal_give_up();
    if (is_child && recording_now() != NULL)
        return;

    if (!is_child)
        lifecycle_lock();
    if (is_strict || !lets_crash_end(filter))
        fatal_give_up();
    sandbox_expect(is_strict ? NULL : filter);
    environment_mark_sandbox();
    if (is_strict)
        stop_recording();
    if (is_strict || kernel_forbidden[SYS_rt_sigreturn]) {
        report(WIRE_SIGNAL_REFUSED); /* No handler could return. */
        signals_give_up();
    }
    if (!is_child)
        lifecycle_unlock();
}
