/* Programs that take SIGURG from a queue, or leave it pending. They must get each instance that
 * they send and no other, and still be sampled. */
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "agent/programs/measured.h"

static volatile sig_atomic_t received[NSIG];

static void count(int number)
{
    received[number]++;
}

static sigset_t block(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    if (number == 0)
        sigfillset(&set);
    CHECK(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    return set;
}

static bool is_blocked(int number)
{
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, number);
}

/* The next signal in the queue, or 0. */
static int take(int fd)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return 0;
    CHECK(info.ssi_pid == (uint32_t)getpid() && info.ssi_code != SI_TIMER);
    return (int)info.ssi_signo;
}

static void *wake_many_times(void *argument)
{
    for (char turn; read(*(int *)argument, &turn, 1) == 1;)
        CHECK(kill(getpid(), SIGURG) == 0);
    return NULL;
}

/* As a PostgreSQL backend waits on its latch. No sleep may be cut short. */
static void latch(void)
{
    sigset_t urgent = block(SIGURG);
    int fd = signalfd(-1, &urgent, SFD_NONBLOCK), events = epoll_create1(0), turns[2];
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0 && pipe(turns) == 0);
    pthread_t waker = start_thread(wake_many_times, &turns[0]);
    for (int i = 0; i < 200; i++) {
        CHECK(write(turns[1], "x", 1) == 1 && epoll_wait(events, &event, 1, -1) == 1);
        CHECK(take(fd) == SIGURG);
    }
    CHECK(close(turns[1]) == 0);
    join_thread(waker);
    measure(work);
    CHECK(take(fd) == 0 && is_blocked(SIGURG) && !is_blocked(SIGWINCH));
}

static void latch_in_a_child(void)
{
    sigset_t urgent = block(SIGURG);
    CHECK(signalfd(-1, &urgent, 0) >= 0);
    pid_t child = fork();
    if (child == 0) {
        latch();
        exit(0);
    }
    expect_exit(child, 0);
}

static void left_pending(void)
{
    sigset_t urgent = block(SIGURG), pending;
    signal(SIGURG, count);
    CHECK(raise(SIGURG) == 0);
    measure(work);
    join_thread(start_thread(measure_in_thread, NULL));
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGURG) && received[SIGURG] == 0);
    CHECK(sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0 && received[SIGURG] == 1);
}

static void raw_queue(void)
{
    sigset_t urgent = block(SIGURG);
    int fd = (int)syscall(SYS_signalfd4, -1, &urgent, 8, SFD_NONBLOCK);
    CHECK(kill(getpid(), SIGURG) == 0 && take(fd) == SIGURG);
    measure(work);
    CHECK(take(fd) == 0);
}

/* One queue for every signal, as a service manager has. */
static void every_signal(void)
{
    sigset_t all = block(0);
    int fd = signalfd(-1, &all, SFD_NONBLOCK);
    CHECK(kill(getpid(), SIGURG) == 0 && take(fd) == SIGURG && kill(getpid(), SIGWINCH) == 0);
    measure(work);
    CHECK(kill(getpid(), SIGURG) == 0 && take(fd) == SIGURG && take(fd) == SIGWINCH);
    measure(work);
    CHECK(take(fd) == 0 && is_blocked(SIGURG) && is_blocked(SIGWINCH));
}

static void *wait_for_urgent(void *set)
{
    int number;
    CHECK(sigwait(set, &number) == 0 && number == SIGURG);
    return measure_in_thread(NULL);
}

static void waiting_thread(void)
{
    sigset_t all = block(0);
    CHECK(kill(getpid(), SIGURG) == 0);
    measure(work);
    join_thread(start_thread(wait_for_urgent, &all));
}

/* The program's own use of the signal that stands in. */
static void window_changes(void)
{
    struct sigaction action = {.sa_handler = count, .sa_flags = SA_RESTART}, shown;
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGWINCH, &action, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    sigset_t urgent = block(SIGURG), window = block(SIGWINCH);
    CHECK(signalfd(-1, &urgent, 0) >= 0 && is_blocked(SIGWINCH));
    measure(work);
    CHECK(raise(SIGWINCH) == 0 && received[SIGWINCH] == 0);
    CHECK(sigprocmask(SIG_UNBLOCK, &window, NULL) == 0 && received[SIGWINCH] == 1);
    measure(work);
    CHECK(raise(SIGWINCH) == 0 && received[SIGWINCH] == 2);
    for (int number = SIGUSR1; number <= SIGWINCH; number += SIGWINCH - SIGUSR1) {
        CHECK(sigaction(number, NULL, &shown) == 0 && shown.sa_handler == count);
        CHECK(sigismember(&shown.sa_mask, SIGURG) && sigismember(&shown.sa_mask, SIGWINCH));
    }
    CHECK(signal(SIGWINCH, SIG_DFL) == count);
    measure(work);
}

/* The jump puts back a mask from before the first instance. */
static void jump_to_an_earlier_mask(void)
{
    static sigjmp_buf earlier;
    sigset_t all = block(0);
    int fd = signalfd(-1, &all, SFD_NONBLOCK);
    if (sigsetjmp(earlier, 1) == 0) {
        CHECK(kill(getpid(), SIGURG) == 0 && take(fd) == SIGURG);
        siglongjmp(earlier, 1);
    }
    CHECK(kill(getpid(), SIGURG) == 0 && take(fd) == SIGURG);
    measure(work);
    CHECK(take(fd) == 0);
}

static void after_exec(void)
{
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
    CHECK(is_blocked(SIGURG) && is_blocked(SIGWINCH) && signal(SIGWINCH, SIG_IGN) == SIG_IGN);
    measure(work);
}

static void pending_across_exec(void)
{
    block(0);
    CHECK(signal(SIGWINCH, SIG_IGN) != SIG_ERR && kill(getpid(), SIGURG) == 0);
    CHECK(execl("/proc/self/exe", "queued_signals", "after_exec", NULL) == 0);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"latch", latch},
        {"latch_in_a_child", latch_in_a_child},
        {"left_pending", left_pending},
        {"raw_queue", raw_queue},
        {"every_signal", every_signal},
        {"waiting_thread", waiting_thread},
        {"window_changes", window_changes},
        {"jump_to_an_earlier_mask", jump_to_an_earlier_mask},
        {"pending_across_exec", pending_across_exec},
        {"after_exec", after_exec},
    };
    return play_scene(scenes, COUNT(scenes), argv[argc - 1]);
}
