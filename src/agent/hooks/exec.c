/* Starting another program. These may run in a vfork child,
 * so they allocate nothing and leave the parent's state alone. */
#include <errno.h>
#include <paths.h>
#include <stdarg.h>

#include "agent/core/signals.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/link_map.h"
#include "agent/samplers/wait.h"
#include "agent/start/connect.h"
#include "agent/start/environment.h"
#include "agent/start/lifecycle.h"
#include "agent/start/target.h"

enum way { BY_PATH, BY_SEARCH, BY_DESCRIPTOR, BY_FOLDER, SPAWN_BY_PATH, SPAWN_BY_SEARCH };

struct exec_call {
    enum way way;
    const char *path;
    char *const *arguments;
    int fd, flags;
    __typeof__(posix_spawn) *spawn;
    pid_t *child; /* Or its descriptor. */
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *given_environment;
    bool was_changed; /* It was last started with another. */
};

static int start_program(char *const *environment, void *context)
{
    struct exec_call *p = context;
    p->was_changed = environment != p->given_environment;
    switch (p->way) {
    case BY_PATH:
        return REAL(execve)(p->path, p->arguments, environment);
    case BY_SEARCH:
        return REAL(execvpe)(p->path, p->arguments, environment);
    case BY_DESCRIPTOR:
        return REAL(fexecve)(p->fd, p->arguments, environment);
    case BY_FOLDER:
        if (REAL(execveat) == NULL) /* The program has made the system call itself. */
            return (int)REAL(syscall)(SYS_execveat, p->fd, p->path, p->arguments, environment,
                                      p->flags);
        return REAL(execveat)(p->fd, p->path, p->arguments, environment, p->flags);
    default:
        return p->spawn(p->child, p->path, p->actions, p->attributes, p->arguments, environment);
    }
}

/* Where the agent is wanted and must stay out, tells the collector why. */
static NOINLINE enum agent_use examine(const struct exec_call *p, char *const *environment)
{
    enum agent_use use = environment_agent_use(environment);
    struct target target = {
        .folder = p->way == BY_DESCRIPTOR || p->way == BY_FOLDER ? p->fd : AT_FDCWD,
        .path = p->way == BY_DESCRIPTOR ? "" : p->path,
        .is_searched = p->way == BY_SEARCH || p->way == SPAWN_BY_SEARCH,
        .actions = p->actions,
    };
    enum wire_program kind;
    if (use == AGENT_UNWANTED || !target_inspect(&target, &kind) ||
        (use == AGENT_EXPECTED && kind == WIRE_PROGRAM_USUAL))
        return use;

    struct wire_session session;
    const char *name = *target.path == '\0' && p->arguments != NULL ? p->arguments[0] : target.path;
    if (environment_session(environment, &session))
        connect_report_refusal(
            &session, kind == WIRE_PROGRAM_FOREIGN ? WIRE_HELLO_FOREIGN : WIRE_HELLO_UNREADABLE,
            name != NULL ? name : "", "");
    return AGENT_UNUSABLE;
}

static int run(struct exec_call program, char *const *environment)
{
    program.given_environment = environment;
    bool replaces_this_image = program.way < SPAWN_BY_PATH && !kernel_in_vfork_child();
    enum agent_use use = examine(&program, environment);
    if (replaces_this_image)
        lifecycle_note_exit(WIRE_EXECUTING);
    else
        lifecycle_note_spawn();
    signals_before_exec();
    int saved_errno = errno;
    int result;
    if (use == AGENT_EXPECTED)
        result = environment_run_with_agent(environment, program.way < SPAWN_BY_PATH, start_program,
                                            &program);
    else
        result = environment_run_without_agent(environment, start_program, &program);
    /* What the agent adds may be just what does not fit. */
    if ((result < 0 ? errno : result) == E2BIG && program.was_changed && use == AGENT_EXPECTED) {
        errno = saved_errno;
        result = start_program(environment, &program);
    }

    int error = errno;
    signals_after_exec();
    if (replaces_this_image)
        lifecycle_cancel_exit();
    errno = error;
    return result;
}

int wrap_execve(const char *path, char *const arguments[], char *const environment[])
{
    return run((struct exec_call){.way = BY_PATH, .path = path, .arguments = arguments},
               environment);
}

int wrap_execv(const char *path, char *const arguments[])
{
    return run((struct exec_call){.way = BY_PATH, .path = path, .arguments = arguments}, environ);
}

int wrap_execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return run((struct exec_call){.way = BY_SEARCH, .path = file, .arguments = arguments},
               environment);
}

int wrap_execvp(const char *file, char *const arguments[])
{
    return run((struct exec_call){.way = BY_SEARCH, .path = file, .arguments = arguments}, environ);
}

int wrap_fexecve(int fd, char *const arguments[], char *const environment[])
{
    if (environment == NULL) /* Unlike the others, it refuses that. */
        return REAL(fexecve)(fd, arguments, environment);
    return run((struct exec_call){.way = BY_DESCRIPTOR, .fd = fd, .arguments = arguments},
               environment);
}

int wrap_execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                  int flags)
{
    return run(
        (struct exec_call){
            .way = BY_FOLDER, .fd = fd, .path = path, .arguments = arguments, .flags = flags},
        environment);
}

static int run_listed(enum way way, const char *path, const char *first, va_list rest,
                      bool has_environment)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument != NULL; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return run((struct exec_call){.way = way, .path = path, .arguments = arguments},
               has_environment ? va_arg(rest, char **) : environ);
}

#define LISTED(name, way, has_environment)                                                         \
    int wrap_##name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = run_listed(way, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LISTED(execl, BY_PATH, false)
LISTED(execle, BY_PATH, true)
LISTED(execlp, BY_SEARCH, false)

#define SPAWNER(wrapper, how, real)                                                                \
    int wrapper(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,         \
                const posix_spawnattr_t *attributes, char *const arguments[],                      \
                char *const environment[])                                                         \
    {                                                                                              \
        return run((struct exec_call){.way = (how),                                                \
                                      .path = path,                                                \
                                      .arguments = arguments,                                      \
                                      .spawn = (real),                                             \
                                      .child = child,                                              \
                                      .actions = actions,                                          \
                                      .attributes = attributes},                                   \
                   environment);                                                                   \
    }

SPAWNER(wrap_posix_spawn, SPAWN_BY_PATH, REAL(posix_spawn))
SPAWNER(wrap_posix_spawnp, SPAWN_BY_SEARCH, REAL(posix_spawnp))
SPAWNER(wrap_pidfd_spawn, SPAWN_BY_PATH, real_function(HOOK_pidfd_spawn))
SPAWNER(wrap_pidfd_spawnp, SPAWN_BY_SEARCH, real_function(HOOK_pidfd_spawnp))

#if ARCH_GLIBC_HAS_OLD_SPAWN
/* Programs built before glibc 2.15 call these, which give a file of no known format to the shell.
 */
SPAWNER(wrap_old_posix_spawn, SPAWN_BY_PATH, link_map_find_old("posix_spawn"))
SPAWNER(wrap_old_posix_spawnp, SPAWN_BY_SEARCH, link_map_find_old("posix_spawnp"))
SET_OLD_VERSION(posix_spawn);
SET_OLD_VERSION(posix_spawnp);
#endif

/* glibc starts the shell with the process's own environment, and passes no wrapper. */
static void before_shell(void)
{
    if (environment_preloads_agent(environ) &&
        examine(&(struct exec_call){.way = BY_PATH, .path = _PATH_BSHELL}, environ) ==
            AGENT_UNUSABLE)
        environment_drop_agent();
}

int wrap_system(const char *command)
{
    before_shell();
    if (link_map_is_attached()) /* The shell will have no agent, so the collector looks for it. */
        lifecycle_note_spawn();
    struct timed_wait timing;
    wait_begin(&timing, WIRE_ON_CHILD, 0, 0, WRAPPER_FRAME);
    int status = REAL(system)(command);
    wait_end(&timing, false);
    return status;
}

FILE *wrap_popen(const char *command, const char *mode)
{
    before_shell();
    lifecycle_note_spawn();
    return REAL(popen)(command, mode);
}

int wrap_wordexp(const char *words, wordexp_t *result, int flags)
{
    if (!(flags & WRDE_NOCMD) && (strchr(words, '`') != NULL || strchr(words, '(') != NULL))
        before_shell();
    return REAL(wordexp)(words, result, flags);
}
