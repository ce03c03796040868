#include "cli/record/collector_process.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/record/descriptors.h"
#include "cli/record/group_signals.h"
#include "report/print/thread_listing.h"
#include "service/service.h"

/* Helpers often end just after their command; they are not daemons. */
#define STRAGGLER_NS (250 * NS_PER_MS)
/* A service manager signals both halves, and the host's shutdown is worth recording. */
#define SHUTDOWN_NS (10 * NS_PER_S)
#define LONGEST_CHECK_NS (60 * NS_PER_S)

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

void collector_process_set_limits(void)
{
    const int resources[] = {RLIMIT_NOFILE, RLIMIT_AS,    RLIMIT_DATA,  RLIMIT_CPU,
                             RLIMIT_FSIZE,  RLIMIT_NPROC, RLIMIT_RTTIME};
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        raise_limit(resources[i]);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    /* Each arena reserves 64 MB of address space, and keeps its own free memory. */
    mallopt(M_ARENA_MAX, 1);
    /* Left to rise, this would keep the memory of the largest profile ever made. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
}

static int detach(int kept)
{
    setsid();
    descriptors_close_others(kept);
    descriptors_release(STDIN_FILENO);
    descriptors_release(STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0)
        descriptors_release(STDERR_FILENO);
    collector_process_set_limits();

    /* What is sent to every process of a service is meant for the host. */
    sigset_t set;
    sigfillset(&set);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGURG};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&set, faults[i]);
    sigprocmask(SIG_SETMASK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void close_process(struct collector_process *process)
{
    if (process->collector != NULL)
        collector_stop(process->collector);
    service_stop(process->service);
    collector_destroy(process->collector);
    *process = (struct collector_process){0};
}

void collector_process_open(struct collector_process *process, const struct settings *settings,
                            struct collector_host host, int kept, struct collector_ready *ready)
{
    *process = (struct collector_process){.signals = detach(kept)};
    *ready = (struct collector_ready){0};
    errno = 0;
    ready->is_ready =
        (process->service = service_bind(settings, &ready->err)) &&
        (process->collector = collector_create(settings, host, print_thread_dump, &ready->err)) &&
        service_start(process->service, process->collector, &ready->err) &&
        collector_start(process->collector, &ready->err);
    bool is_telling = errno == EADDRINUSE || errno == EACCES || errno == EROFS || errno == EMFILE;
    ready->cause = is_telling ? errno : EINVAL;
    if (!ready->is_ready) {
        close_process(process);
        return;
    }
    collector_session(process->collector, ready->session);
    saver_folder(process->collector->saver, ready->folder, sizeof ready->folder);
}

struct main_loop {
    struct collector_process *process;
    int link;             /* -1 once closed. */
    bool is_told;         /* `sonde run` has sent the ending, and waits for the answer. */
    bool is_abandoned;    /* The command never ran. */
    bool is_handed_over;  /* The first process's end has been dealt with. */
    int64_t hand_over_ns; /* Each is a deadline, or 0. */
    int64_t quit_ns;
};

static void read_link(struct main_loop *loop)
{
    struct command_ending ending;
    if (recv(loop->link, &ending, sizeof ending, 0) != sizeof ending) {
        close(loop->link);
        loop->link = -1;
    } else if (!ending.has_run) {
        loop->is_abandoned = true;
    } else {
        loop->is_told = true;
        collector_note_ending(loop->process->collector, ending.status, ending.cpu_ns,
                              ending.resident_peak_bytes);
    }
}

/* Under `sonde run` the command decides when the recording ends, but for a second signal. */
static void read_signal(struct main_loop *loop, bool *was_signalled)
{
    struct signalfd_siginfo info;
    if (read(loop->process->signals, &info, sizeof info) != sizeof info)
        return;
    if (loop->link >= 0 && info.ssi_code <= 0 && (pid_t)info.ssi_pid != getpid())
        send(loop->link, &(struct group_signal_report){(int)info.ssi_signo},
             sizeof(struct group_signal_report), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (info.ssi_signo != SIGTERM && info.ssi_signo != SIGINT)
        return;
    if (*was_signalled || loop->link < 0)
        loop->quit_ns = clock_ns(CLOCK_MONOTONIC) + (*was_signalled ? 0 : SHUTDOWN_NS);
    *was_signalled = true;
    saver_save(loop->process->collector->saver, false);
}

static struct collector_saved save(struct main_loop *loop, bool carries_on)
{
    struct collector *collector = loop->process->collector;
    struct collector_saved saved = {saver_save(collector->saver, true), carries_on, ""};
    saver_folder(collector->saver, saved.folder, sizeof saved.folder);
    return saved;
}

/* Whoever started the daemon may be reading our stderr to its end. */
static void hand_over(struct main_loop *loop)
{
    struct collector_saved saved = save(loop, true);
    descriptors_release(STDERR_FILENO);
    if (loop->link >= 0) {
        send(loop->link, &saved, sizeof saved, MSG_NOSIGNAL);
        close(loop->link);
    }
    loop->link = -1;
    loop->is_handed_over = true;
    loop->hand_over_ns = 0;
}

static int64_t sooner(int64_t one_ns, int64_t other_ns)
{
    return one_ns == 0 || (other_ns != 0 && other_ns < one_ns) ? other_ns : one_ns;
}

static int milliseconds_until(int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - clock_ns(CLOCK_MONOTONIC);
    return deadline_ns == 0 ? -1 : left_ns < 0 ? 0 : (int)(left_ns / NS_PER_MS) + 1;
}

static void run_main_loop(struct main_loop *loop)
{
    struct collector *collector = loop->process->collector;
    bool was_signalled = false;
    while (!loop->is_abandoned) {
        eventfd_t news;
        eventfd_read(collector->sources->news, &news);
        enum recording_phase phase =
            loop->link < 0 || loop->is_told ? collector_phase(collector) : RECORDING_RUNNING;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (phase == RECORDING_OVER || (loop->quit_ns != 0 && now_ns >= loop->quit_ns))
            return;
        int64_t spare_ns = collector_spare_cpu_ns(collector);
        if (spare_ns == 0)
            return;
        if (phase != RECORDING_OUTLIVED)
            loop->hand_over_ns = 0;
        else if (!loop->is_handed_over && loop->hand_over_ns == 0)
            loop->hand_over_ns = now_ns + STRAGGLER_NS;
        if (loop->hand_over_ns != 0 && now_ns >= loop->hand_over_ns)
            hand_over(loop);

        struct pollfd awaited[] = {{loop->link, POLLIN, 0},
                                   {loop->process->signals, POLLIN, 0},
                                   {collector->sources->news, POLLIN, 0}};
        int64_t check_ns = spare_ns < LONGEST_CHECK_NS ? spare_ns / 2 : LONGEST_CHECK_NS / 2;
        int64_t deadline_ns = sooner(loop->hand_over_ns, loop->quit_ns);
        poll(
            awaited, COUNT_OF(awaited),
            milliseconds_until(sooner(deadline_ns, spare_ns != INT64_MAX ? now_ns + check_ns : 0)));
        if (awaited[0].revents != 0)
            read_link(loop);
        if (awaited[1].revents != 0)
            read_signal(loop, &was_signalled);
    }
}

static void *serve(void *argument)
{
    struct main_loop *loop = argument;
    run_main_loop(loop);
    collector_stop(loop->process->collector);
    struct collector_saved saved = {0};
    if (!loop->is_abandoned)
        saved = save(loop, false);
    close_process(loop->process);
    if (loop->link >= 0)
        send(loop->link, &saved, sizeof saved, MSG_NOSIGNAL);
    return NULL;
}

/* Reading symbols takes a deep stack, and the first thread's is as small as the host's limit. */
void collector_process_serve(struct collector_process *process, int link)
{
    struct main_loop loop = {.process = process, .link = link};
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, &loop) == 0)
        pthread_join(thread, NULL);
    else
        serve(&loop);
}
