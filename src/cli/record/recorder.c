#include "cli/record/recorder.h"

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
#include "cli/record/broadcast.h"
#include "net/service.h"

/* Helpers often end just after their command; they are not daemons. */
#define STRAGGLER_NS (250 * NS_PER_MS)
/* A service manager signals both halves, and the host's shutdown is worth recording. */
#define SHUTDOWN_NS (10 * NS_PER_S)
#define LONGEST_CHECK_NS (60 * NS_PER_S)

void recorder_release_stream(int fd)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere < 0)
        nowhere = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); /* Anything, to keep the number taken. */
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

void recorder_close_others(int kept)
{
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    int first = (kept > STDERR_FILENO ? kept : STDERR_FILENO) + 1;
    if (close_range(first, ~0U, 0) != 0)
        for (int fd = first; fd < 4096; fd++)
            close(fd);
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

/* The limits that we inherit were chosen for the host. */
static void set_own_limits(void)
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
    recorder_close_others(kept);
    recorder_release_stream(STDIN_FILENO);
    recorder_release_stream(STDOUT_FILENO);
    if (fcntl(STDERR_FILENO, F_GETFD) < 0)
        recorder_release_stream(STDERR_FILENO);
    set_own_limits();

    /* What is sent to every process of a service is meant for the host. */
    sigset_t set;
    sigfillset(&set);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGURG};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&set, faults[i]);
    sigprocmask(SIG_SETMASK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void close_recorder(struct recorder *recorder)
{
    if (recorder->collector != NULL)
        collector_stop(recorder->collector);
    service_stop(recorder->service);
    collector_destroy(recorder->collector);
    *recorder = (struct recorder){0};
}

void recorder_open(struct recorder *recorder, const struct settings *settings,
                   struct collector_host host, int kept, struct recorder_ready *ready)
{
    *recorder = (struct recorder){.signals = detach(kept)};
    *ready = (struct recorder_ready){0};
    errno = 0;
    ready->is_ready = (recorder->service = service_bind(settings, &ready->err)) &&
                      (recorder->collector = collector_create(settings, host, &ready->err)) &&
                      service_start(recorder->service, recorder->collector, &ready->err) &&
                      collector_start(recorder->collector, &ready->err);
    bool is_telling = errno == EADDRINUSE || errno == EACCES || errno == EROFS || errno == EMFILE;
    ready->cause = is_telling ? errno : EINVAL;
    if (!ready->is_ready) {
        close_recorder(recorder);
        return;
    }
    collector_session(recorder->collector, ready->session);
    saver_folder(recorder->collector->saver, ready->folder, sizeof ready->folder);
}

struct vigil {
    struct recorder *recorder;
    int link;             /* -1 once closed. */
    bool is_told;         /* `sonde run` has sent the ending, and waits for the answer. */
    bool is_abandoned;    /* The command never ran. */
    bool is_handed_over;  /* The first process's end has been dealt with. */
    int64_t hand_over_ns; /* Each is a deadline, or 0. */
    int64_t quit_ns;
};

static void read_link(struct vigil *vigil)
{
    struct recorder_ending ending;
    if (recv(vigil->link, &ending, sizeof ending, 0) != sizeof ending) {
        close(vigil->link);
        vigil->link = -1;
    } else if (!ending.has_run) {
        vigil->is_abandoned = true;
    } else {
        vigil->is_told = true;
        collector_note_ending(vigil->recorder->collector, ending.status, ending.cpu_ns,
                              ending.resident_peak_bytes);
    }
}

/* Under `sonde run` the command decides when the recording ends, but for a second signal. */
static void read_signal(struct vigil *vigil, bool *was_signalled)
{
    struct signalfd_siginfo info;
    if (read(vigil->recorder->signals, &info, sizeof info) != sizeof info)
        return;
    if (vigil->link >= 0 && info.ssi_code <= 0 && (pid_t)info.ssi_pid != getpid())
        send(vigil->link, &(struct broadcast_report){(int)info.ssi_signo},
             sizeof(struct broadcast_report), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (info.ssi_signo != SIGTERM && info.ssi_signo != SIGINT)
        return;
    if (*was_signalled || vigil->link < 0)
        vigil->quit_ns = clock_ns(CLOCK_MONOTONIC) + (*was_signalled ? 0 : SHUTDOWN_NS);
    *was_signalled = true;
    saver_save(vigil->recorder->collector->saver, false);
}

static struct recorder_saved save(struct vigil *vigil, bool carries_on)
{
    struct collector *collector = vigil->recorder->collector;
    struct recorder_saved saved = {saver_save(collector->saver, true), carries_on, ""};
    saver_folder(collector->saver, saved.folder, sizeof saved.folder);
    return saved;
}

/* Whoever started the daemon may be reading our stderr to its end. */
static void hand_over(struct vigil *vigil)
{
    struct recorder_saved saved = save(vigil, true);
    recorder_release_stream(STDERR_FILENO);
    if (vigil->link >= 0) {
        send(vigil->link, &saved, sizeof saved, MSG_NOSIGNAL);
        close(vigil->link);
    }
    vigil->link = -1;
    vigil->is_handed_over = true;
    vigil->hand_over_ns = 0;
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

static void keep_vigil(struct vigil *vigil)
{
    struct collector *collector = vigil->recorder->collector;
    bool was_signalled = false;
    while (!vigil->is_abandoned) {
        eventfd_t news;
        eventfd_read(collector->sources->news, &news);
        enum recording_phase phase =
            vigil->link < 0 || vigil->is_told ? collector_phase(collector) : RECORDING_RUNNING;
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (phase == RECORDING_OVER || (vigil->quit_ns != 0 && now_ns >= vigil->quit_ns))
            return;
        int64_t spare_ns = collector_spare_cpu_ns(collector);
        if (spare_ns == 0)
            return;
        if (phase != RECORDING_OUTLIVED)
            vigil->hand_over_ns = 0;
        else if (!vigil->is_handed_over && vigil->hand_over_ns == 0)
            vigil->hand_over_ns = now_ns + STRAGGLER_NS;
        if (vigil->hand_over_ns != 0 && now_ns >= vigil->hand_over_ns)
            hand_over(vigil);

        struct pollfd awaited[] = {{vigil->link, POLLIN, 0},
                                   {vigil->recorder->signals, POLLIN, 0},
                                   {collector->sources->news, POLLIN, 0}};
        int64_t check_ns = spare_ns < LONGEST_CHECK_NS ? spare_ns / 2 : LONGEST_CHECK_NS / 2;
        int64_t deadline_ns = sooner(vigil->hand_over_ns, vigil->quit_ns);
        poll(
            awaited, COUNT_OF(awaited),
            milliseconds_until(sooner(deadline_ns, spare_ns != INT64_MAX ? now_ns + check_ns : 0)));
        if (awaited[0].revents != 0)
            read_link(vigil);
        if (awaited[1].revents != 0)
            read_signal(vigil, &was_signalled);
    }
}

static void *serve(void *argument)
{
    struct vigil *vigil = argument;
    keep_vigil(vigil);
    collector_stop(vigil->recorder->collector);
    struct recorder_saved saved = {0};
    if (!vigil->is_abandoned)
        saved = save(vigil, false);
    close_recorder(vigil->recorder);
    if (vigil->link >= 0)
        send(vigil->link, &saved, sizeof saved, MSG_NOSIGNAL);
    return NULL;
}

/* Reading symbols takes a deep stack, and the first thread's is as small as the host's limit. */
void recorder_serve(struct recorder *recorder, int link)
{
    struct vigil vigil = {.recorder = recorder, .link = link};
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, &vigil) == 0)
        pthread_join(thread, NULL);
    else
        serve(&vigil);
}
