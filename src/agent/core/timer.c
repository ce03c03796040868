/* Signal-safe. */
#include "agent/core/timer.h"

#include <dirent.h>
#include <fcntl.h>

#include "agent/os/text.h"

/* Their addresses mark the signals. */
static char expiry_mark, invitation_mark;

static int invitations[WIRE_MAX_SLOTS];
static size_t invitation_count;
static _Atomic int left_behind = -1;

enum timer_signal timer_identify(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &expiry_mark)
        return TIMER_EXPIRY;
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &invitation_mark)
        return TIMER_INVITATION;
    return TIMER_NOT_OURS;
}

/* Returns the kernel's id for it, or -1. */
static int start_timer(uint32_t tid, char *mark, int64_t first_ns, int64_t period_ns)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SAMPLING_SIGNAL,
                             .sigev_value.sival_ptr = mark,
                             ._sigev_un._tid = (pid_t)tid};
    struct itimerspec times = {.it_value = {first_ns / SECOND_NS, first_ns % SECOND_NS},
                               .it_interval = {period_ns / SECOND_NS, period_ns % SECOND_NS}};
    int timer = -1;
    if (KERNEL(timer_create, kernel_thread_clock(tid), &event, &timer) != 0)
        return -1;
    if (KERNEL(timer_settime, timer, 0, &times, NULL) == 0)
        return timer;
    KERNEL(timer_delete, timer);
    return -1;
}

/* The kernel looks at CPU timers only on its ticks. Aiming at the first, second, ... tick that
 * finds the thread running gives a thread shorter than one period its true share. */
static int64_t first_expiry(int64_t period_ns)
{
    enum { JUST_AFTER_NS = 5000 }; /* Too long to pass before the timer is armed. */
    int64_t phase = (int64_t)self_random_below((uint64_t)period_ns);
    return phase - phase % rates_tick() + JUST_AFTER_NS;
}

void timer_update(const struct recording *recording)
{
    if (self.phase != THREAD_LIVE)
        return;
    bool wanted = recording != NULL && !self.holds_signal;
    int64_t period_ns = wanted ? rates_cpu_period() : 0;
    int64_t previous = self.timer_period_ns;
    if (period_ns == previous)
        return;

    /* Stored first, so that a signal in between finds nothing to do. */
    int old_timer = self.timer;
    self.timer_period_ns = period_ns;
    self_fence();
    if (previous != 0 && old_timer >= 0)
        KERNEL(timer_delete, old_timer);
    if (period_ns == 0)
        return;
    self.timer = start_timer(self.tid, &expiry_mark, first_expiry(period_ns), period_ns);
    if (self.timer < 0)
        recording_lose(recording, WIRE_LOST_TIMERS, 1);
}

static void replace_left_behind(int timer)
{
    int older = atomic_exchange(&left_behind, timer);
    if (older >= 0)
        KERNEL(timer_delete, older);
}

void timer_leave_behind(void)
{
    if (self.timer_period_ns != 0)
        replace_left_behind(self.timer);
}

static void invite(const char *task)
{
    uint32_t tid = (uint32_t)text_take_number(&task);
    if (tid == 0 || tid == self.tid || invitation_count == WIRE_MAX_SLOTS)
        return;
    int timer = start_timer(tid, &invitation_mark, 5000, 0);
    if (timer >= 0)
        invitations[invitation_count++] = timer;
}

void timer_invite_others(void)
{
    timer_cancel_invitations();
    long folder = KERNEL(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    _Alignas(struct dirent64) char entries[1024] = {0};
    for (long size; (size = KERNEL(getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen)
            invite(entries + at + offsetof(struct dirent64, d_name));
    KERNEL(close, folder);
}

void timer_cancel_invitations(void)
{
    replace_left_behind(-1);
    while (invitation_count > 0)
        KERNEL(timer_delete, invitations[--invitation_count]);
}

void timer_forget_all(void)
{
    invitation_count = 0;
    left_behind = -1;
    self.timer_period_ns = 0;
}
