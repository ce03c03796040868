#include "agent/start/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/os/kernel.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"
#include "agent/os/libc.h"
#include "agent/os/text.h"
#include "agent/start/environment.h"
#include "agent/start/failure.h"

enum { MAX_VARIABLES = 1 << 16, MAX_SETTINGS = 1 << 16, TIMEOUT_S = 20 };

/* Shared with the two clones, which run in this process's memory while it waits. */
struct collector_launch {
    _Alignas(64) char stacks[2][16384];
    char program[PATH_MAX], pid[24], settings[MAX_SETTINGS], answer[2048];
    char *environment[MAX_VARIABLES];
    int pipe[2];
    long error;
};

/* A setuid program's environment is its caller's, and not to be obeyed. */
static char **trusted_environment(void)
{
    static char *nothing[1];
    return getauxval(AT_SECURE) == 0 ? environment_now() : nothing;
}

static bool try_program(struct collector_launch *launch, const char *folder, size_t length,
                        const char *rest)
{
    struct line path = line_start(launch->program, sizeof launch->program);
    line_add_part(&path, folder, length);
    line_add(&path, rest);
    return KERNEL(faccessat, AT_FDCWD, launch->program, X_OK) == 0;
}

static bool find_program(struct collector_launch *launch)
{
    const char *library = environment_agent_path(), *slash = strrchr(library, '/');
    size_t length = slash != NULL ? (size_t)(slash - library) : 0;
    if (try_program(launch, library, length, "/../bin/sonde") ||
        try_program(launch, library, length, "/../../bin/sonde"))
        return true;

    const char *folder = environment_find(trusted_environment(), "PATH");
    for (const char *end; folder != NULL; folder = *end == ':' ? end + 1 : NULL) {
        end = strchrnul(folder, ':');
        if (folder[0] == '/' && try_program(launch, folder, (size_t)(end - folder), "/sonde"))
            return true;
    }
    if (getauxval(AT_SECURE) != 0)
        return FAIL(ENOENT, "cannot find the `sonde` program in the bin folder beside ", library,
                    "; install it there, since a privileged program does not search PATH");
    return FAIL(ENOENT, "cannot find the `sonde` program in PATH or in the bin folder beside ",
                library, "; install it in either");
}

static void build_environment(struct collector_launch *launch, const char *settings)
{
    char **end = launch->environment;
    if (settings != NULL) {
        struct line entry = line_start(launch->settings, sizeof launch->settings);
        line_add(&entry, WIRE_START_VARIABLE "=");
        line_add(&entry, settings);
        *end++ = launch->settings;
    }
    for (char **entry = trusted_environment();
         *entry && end < launch->environment + MAX_VARIABLES - 1; entry++)
        if (!text_after(*entry, "LD_PRELOAD=") && !text_after(*entry, WIRE_SESSION_VARIABLE) &&
            !text_after(*entry, WIRE_START_VARIABLE "="))
            *end++ = *entry;
}

static void move_descriptor(long from, int to)
{
    /* By way of a high number, in case the host had closed a standard stream. */
    KERNEL(dup3, KERNEL(fcntl, from, F_DUPFD_CLOEXEC, 3), to, 0);
}

/* None of the host's handlers may run in a clone that shares its memory. */
static void drop_handlers(void)
{
    for (int number = 1; number <= 64; number++) {
        uintptr_t action[4] = {0}, by_default[4] = {0}; /* The kernel's: the handler comes first. */
        KERNEL(rt_sigaction, number, NULL, action, 8);
        if (action[0] != (uintptr_t)SIG_DFL && action[0] != (uintptr_t)SIG_IGN)
            KERNEL(rt_sigaction, number, by_default, NULL, 8);
    }
}

static int become_collector(void *argument)
{
    struct collector_launch *launch = argument;
    KERNEL(setsid);
    move_descriptor(launch->pipe[1], STDOUT_FILENO);
    move_descriptor(KERNEL(openat, AT_FDCWD, "/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    drop_handlers();
    kernel_mask(SIG_SETMASK, 0);
    char *arguments[] = {launch->program, "collect", launch->pid, NULL};
    launch->error = KERNEL(execve, launch->program, arguments, launch->environment);
    return 127;
}

/* Starts the collector and ends, which leaves that an orphan. */
static int run_intermediate(void *argument)
{
    struct collector_launch *launch = argument;
    if (clone(become_collector, launch->stacks[1] + sizeof launch->stacks[1],
              CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
        launch->error = -errno;
    return 0;
}

static void spawn(struct collector_launch *launch)
{
    int saved_errno = errno;
    uint64_t mask = kernel_mask(SIG_SETMASK, UINT64_MAX);
    int child = clone(run_intermediate, launch->stacks[0] + sizeof launch->stacks[0],
                      CLONE_VM | CLONE_VFORK, launch);
    if (child < 0)
        launch->error = -errno;
    else
        KERNEL(wait4, child, NULL, __WCLONE, NULL);
    kernel_mask(SIG_SETMASK, mask);
    errno = saved_errno;
}

/* False once the deadline has passed with nothing to read. */
static bool await_input(int fd, int64_t deadline_ns)
{
    long result = -EINTR;
    while (result == -EINTR) {
        int64_t left = deadline_ns - kernel_now();
        struct timespec span = {0};
        if (left > 0)
            span = (struct timespec){left / SECOND_NS, left % SECOND_NS};
        result = KERNEL(ppoll, &((struct pollfd){.fd = fd, .events = POLLIN}), 1, &span, NULL);
    }
    return result != 0;
}

/* Reads to the end of the line, not of the pipe, which a fork elsewhere may be holding open. */
static void read_answer(struct collector_launch *launch)
{
    int64_t deadline_ns = kernel_now() + TIMEOUT_S * SECOND_NS;
    for (size_t size = 0; size < sizeof launch->answer - 1 && !strchr(launch->answer, '\n');) {
        if (!await_input(launch->pipe[0], deadline_ns)) {
            launch->error = -ETIMEDOUT;
            break;
        }
        long count =
            KERNEL(read, launch->pipe[0], launch->answer + size, sizeof launch->answer - 1 - size);
        if (count <= 0 && count != -EINTR)
            break;
        size += count > 0 ? (size_t)count : 0;
    }
    *strchrnul(launch->answer, '\n') = '\0';
}

static bool run(struct collector_launch *launch, struct wire_session *session)
{
    struct line pid = line_start(launch->pid, sizeof launch->pid);
    line_add_number(&pid, (uint64_t)KERNEL(getpid));
    launch->error = KERNEL(pipe2, launch->pipe, O_CLOEXEC);
    if (launch->error == 0) {
        spawn(launch);
        KERNEL(close, launch->pipe[1]);
        if (launch->error == 0)
            read_answer(launch);
        KERNEL(close, launch->pipe[0]);
    }
    if (launch->error == -ETIMEDOUT)
        return FAIL(ETIMEDOUT, launch->program, " did not answer within 20 s");
    if (launch->error != 0)
        return failure_of_kernel(launch->error, "cannot start the `sonde` program");

    const char *rest = text_after(launch->answer, "error ");
    if (rest != NULL) {
        int code = (int)text_take_number(&rest);
        return FAIL(code != 0 ? code : EINVAL, rest);
    }
    rest = text_after(launch->answer, "ok ");
    return (rest != NULL && wire_session_parse(rest, session)) ||
           FAIL(EPROTO, launch->program,
                " did not answer as release " SONDE_VERSION
                " does; install the program and the library together");
}

bool launch_collector(const char *settings, struct wire_session *session)
{
    if (settings != NULL && strlen(settings) >= MAX_SETTINGS - sizeof WIRE_START_VARIABLE)
        return FAIL(EINVAL, "the settings are longer than 64 KiB");
    struct collector_launch *launch = kernel_map(sizeof *launch);
    if (launch == NULL)
        return failure_of_kernel(-ENOMEM, "cannot start the `sonde` program");
    build_environment(launch, settings);
    bool succeeded = find_program(launch) && run(launch, session);
    KERNEL(munmap, launch, sizeof *launch);
    return succeeded;
}
