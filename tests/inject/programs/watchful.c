/* Has threads that would each notice one way in which attaching can go wrong. The line "verdict"
 * ends them, and prints "NAME COUNT" for what they saw. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inject/programs/common.h"

static atomic_long interrupted, short_writes, changed_registers, sent, received, unsent;
static atomic_bool is_over;
static int over, pipe_ends[2], answers;
static pthread_t suspender, reader_of_signals;

static int watch(int fd)
{
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
    return epoll;
}

static void *sleep_in_epoll(void *unused)
{
    for (int epoll = watch(over); !is_over;)
        interrupted += epoll_wait(epoll, &(struct epoll_event){0}, 1, 3600000) != 1;
    return unused;
}

/* After a stop the kernel goes on with this under another number. */
static void *sleep_in_poll(void *unused)
{
    while (!is_over)
        interrupted += poll(&(struct pollfd){over, POLLIN, 0}, 1, 3600000) != 1;
    return unused;
}

#if defined(__aarch64__)
#define IN_VECTOR "+w"

/* The kernel uses x7 while it stops a thread at a system call. */
static bool sleep_keeps_x7(void)
{
    register long x0 __asm__("x0") = (long)&(struct timespec){.tv_nsec = 3000000};
    register long x1 __asm__("x1") = 0, x7 __asm__("x7") = 77, x8 __asm__("x8") = SYS_nanosleep;
    __asm__ volatile("svc 0" : "+r"(x0), "+r"(x7), "+r"(x8) : "r"(x1) : "memory");
    return x0 == 0 && x7 == 77;
}

/* SVE's registers are longer than the plain ones, and any system call clears the rest. */
static bool spin_keeps_x7_and_sve(void)
{
    long sum, lanes, left = 100000;
    if (!(getauxval(AT_HWCAP) & HWCAP_SVE))
        return true;
    __asm__ volatile(".arch_extension sve\n"
                     "ptrue p1.d; dup z1.d, 0; mov x7, 0\n"
                     "1: add z1.d, z1.d, 1; add x7, x7, 1; subs %2, %2, 1; b.ne 1b\n"
                     "uaddv d1, p1, z1.d; fmov %0, d1; add %0, %0, x7; cntd %1"
                     : "=r"(sum), "=r"(lanes), "+r"(left)
                     :
                     : "x7", "v1", "cc");
    return sum == (lanes + 1) * 100000;
}
#else
#define IN_VECTOR "+x"
#define sleep_keeps_x7() true
#define spin_keeps_x7_and_sve() true
#endif

static void *nap(void *unused)
{
    for (int epoll = watch(over); !is_over;) {
        interrupted += usleep(300) != 0;
        interrupted += epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) < 0;
        changed_registers += !sleep_keeps_x7();
    }
    return unused;
}

/* Its values are in vector registers all the time, and it never sleeps. */
static void *keep_registers(void *unused)
{
    typedef double pair __attribute__((vector_size(16)));
    errno = EDOM;
    while (!is_over) {
        pair sum = {0, 0}, step = {1, 3};
        for (int i = 0; i < 100000; i++) {
            sum += step;
            __asm__ volatile("" : IN_VECTOR(sum), IN_VECTOR(step) : : "memory");
        }
        changed_registers += sum[0] != 100000 || sum[1] != 300000 || errno != EDOM;
        changed_registers += !spin_keeps_x7_and_sve();
    }
    return unused;
}

/* One write lasts for the program's whole life, since nothing is read until the end. */
static void *write_much(void *unused)
{
    static char block[1 << 20];
    short_writes += write(pipe_ends[1], block, sizeof block) != sizeof block;
    close(pipe_ends[1]);
    return unused;
}

static void count_signal(int number)
{
    received += number == SIGUSR1;
}

/* A signal that did not end the wait would leave it asleep for good. */
static void *suspend(void *unused)
{
    sigset_t all_but_one;
    sigfillset(&all_but_one);
    sigdelset(&all_but_one, SIGUSR1);
    for (long before = 0; !is_over; before = received) {
        sigsuspend(&all_but_one);
        interrupted += received == before;
        eventfd_write(answers, 1);
    }
    return unused;
}

/* As PostgreSQL does, with the signal that Sonde samples by. */
static void *read_signals(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, 0), epoll = watch(fd);
    eventfd_write(answers, 1);
    while (!is_over) {
        struct signalfd_siginfo info;
        if (epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) != 1) {
            interrupted++;
            continue;
        }
        unsent += read(fd, &info, sizeof info) != sizeof info || info.ssi_code != SI_TKILL;
        eventfd_write(answers, 1);
    }
    return unused;
}

static void ask(pthread_t thread, int number)
{
    if (pthread_kill(thread, number) == 0 && !is_over)
        poll((struct pollfd[]){{answers, POLLIN, 0}, {over, POLLIN, 0}}, 2, -1);
    eventfd_read(answers, &(eventfd_t){0});
}

static atomic_bool is_ending;

static void *send_signals(void *unused)
{
    poll(&(struct pollfd){answers, POLLIN, 0}, 1, -1);
    eventfd_read(answers, &(eventfd_t){0});
    for (; !is_ending; sent++) {
        ask(suspender, SIGUSR1);
        ask(reader_of_signals, SIGURG);
        usleep(200);
    }
    return unused;
}

static pthread_t sender, others[5];

static void act(const char *word)
{
    static char block[1 << 16];
    if (strcmp(word, "verdict") != 0)
        return;
    is_ending = true;
    pthread_join(sender, NULL);
    is_over = true;
    eventfd_write(over, 1);
    while (read(pipe_ends[0], block, sizeof block) > 0)
        continue;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        pthread_join(others[i], NULL);
    printf("sent %ld\nreceived %ld\nunsent %ld\ninterrupted %ld\nshort_writes %ld\n"
           "changed_registers %ld\n",
           sent, received, unsent, interrupted, short_writes, changed_registers);
}

int main(void)
{
    over = eventfd(0, 0);
    answers = eventfd(0, EFD_NONBLOCK);
    if (pipe(pipe_ends) != 0)
        return 1;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signal(SIGUSR1, count_signal);
    void *(*const routines[])(void *) = {sleep_in_epoll, sleep_in_poll, nap, keep_registers,
                                         write_much};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        others[i] = start(routines[i]);
    suspender = start(suspend);
    reader_of_signals = start(read_signals);
    sender = start(send_signals);
    return obey(act);
}
