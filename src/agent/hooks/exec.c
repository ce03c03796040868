/* Starting another program, and leaving without exit handlers. These may run in a vfork child,
 * so they allocate nothing and leave the parent's state alone. */
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/signals.h"
#include "agent/os/next.h"
#include "agent/start/environment.h"
#include "agent/start/lifecycle.h"

enum way { BY_PATH, BY_SEARCH, BY_DESCRIPTOR, BY_FOLDER, SPAWN_BY_PATH, SPAWN_BY_SEARCH };

struct program {
    enum way way;
    const char *path;
    char *const *arguments;
    int fd, flags;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *given_environment;
    bool was_changed; /* It was last started with another. */
};

static int start_program(char *const *environment, void *context)
{
    struct program *p = context;
    p->was_changed = environment != p->given_environment;
    switch (p->way) {
    case BY_PATH:
        return NEXT(execve)(p->path, p->arguments, environment);
    case BY_SEARCH:
        return NEXT(execvpe)(p->path, p->arguments, environment);
    case BY_DESCRIPTOR:
        return NEXT(fexecve)(p->fd, p->arguments, environment);
    case BY_FOLDER:
        return NEXT(execveat)(p->fd, p->path, p->arguments, environment, p->flags);
    case SPAWN_BY_PATH:
        return NEXT(posix_spawn)(p->child, p->path, p->actions, p->attributes, p->arguments,
                                 environment);
    default:
        return NEXT(posix_spawnp)(p->child, p->path, p->actions, p->attributes, p->arguments,
                                  environment);
    }
}

static int run(struct program program, char *const *environment)
{
    program.given_environment = environment;
    bool replaces_this_image = program.way < SPAWN_BY_PATH && !kernel_in_vfork_child();
    if (replaces_this_image)
        lifecycle_leave(WIRE_EXECUTING);
    else
        lifecycle_note_spawn();
    signals_before_exec();
    int saved_errno = errno;
    int result = environment_run_with_agent(environment, start_program, &program);
    /* What the agent adds may be just what does not fit. */
    if ((result < 0 ? errno : result) == E2BIG && program.was_changed) {
        errno = saved_errno;
        result = start_program(environment, &program);
    }

    int error = errno;
    signals_after_exec();
    if (replaces_this_image)
        lifecycle_stay();
    errno = error;
    return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return run((struct program){.way = BY_PATH, .path = path, .arguments = arguments}, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return run((struct program){.way = BY_PATH, .path = path, .arguments = arguments}, environ);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    return run((struct program){.way = BY_SEARCH, .path = file, .arguments = arguments},
               environment);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    return run((struct program){.way = BY_SEARCH, .path = file, .arguments = arguments}, environ);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    if (environment == NULL) /* Unlike the others, it refuses that. */
        return NEXT(fexecve)(fd, arguments, environment);
    return run((struct program){.way = BY_DESCRIPTOR, .fd = fd, .arguments = arguments},
               environment);
}

EXPORT int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                    int flags)
{
    return run(
        (struct program){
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
    return run((struct program){.way = way, .path = path, .arguments = arguments},
               has_environment ? va_arg(rest, char **) : environ);
}

#define LISTED(name, way, has_environment)                                                         \
    EXPORT int name(const char *path, const char *first, ...)                                      \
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

#define SPAWNER(name, how)                                                                         \
    EXPORT int name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,     \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        return run((struct program){.way = (how),                                                  \
                                    .path = path,                                                  \
                                    .arguments = arguments,                                        \
                                    .child = child,                                                \
                                    .actions = actions,                                            \
                                    .attributes = attributes},                                     \
                   environment);                                                                   \
    }

SPAWNER(posix_spawn, SPAWN_BY_PATH)
SPAWNER(posix_spawnp, SPAWN_BY_SEARCH)

#define QUICK_EXIT(name)                                                                           \
    EXPORT void name(int status)                                                                   \
    {                                                                                              \
        lifecycle_leave(WIRE_EXITING);                                                             \
        NEXT(name)(status);                                                                        \
        __builtin_unreachable();                                                                   \
    }

QUICK_EXIT(_exit)
QUICK_EXIT(_Exit)
