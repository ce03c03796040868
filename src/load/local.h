/* local.h: the Unix socket on which every collector serves its owner, and how to find it.
 *
 * The socket is in the abstract namespace, so it needs no folder and leaves nothing behind. Such a
 * name has no permissions: each end asks the kernel who the other is. A random part keeps others
 * from taking the name first, and readers find it in /proc/net/unix. Not signal-safe.
 */
#ifndef SONDE_LOAD_LOCAL_H
#define SONDE_LOAD_LOCAL_H

#include <sys/types.h>

#include "base/arena.h"
#include "base/memory.h"
#include "http/listener.h"

/* Answers with a line for each live process, the first one first: its pid, its parent's, the
 * seconds since it started, its name and its command line, separated by tabs. */
#define LOCAL_PROCESSES_PATH "/debug/pprof/processes"

enum { LOCAL_NAME_SIZE = 32 };

struct local_process {
    pid_t pid, parent;
    long seconds;
    const char *name, *command; /* Printable. */
};

struct local_collector {
    char socket[LOCAL_NAME_SIZE]; /* The abstract name, without its leading zero byte. */
    pid_t pid;
    uid_t owner;
    bool has_answered; /* False if it is stopped or starved: its processes are then unknown. */
    VEC(struct local_process) processes;
};

struct local_collectors {
    VEC(struct local_collector) all;
    struct arena storage;
};

/* Where to ask about one pid. */
struct local_target {
    char socket[LOCAL_NAME_SIZE]; /* The abstract name, for fetch(). */
    /* The value for "?pid=". It is 0, meaning the whole tree, when the pid that was asked for is
     * the first process's, the collector's own, or that of `sonde run`. */
    pid_t only_pid;
    bool may_be_hidden; /* It was not found, but some collector did not answer. */
};

/* Binds a new socket for a collector. NULL on failure. */
struct http_listener *local_listen(struct error *err);

/* Whether the other end of a connection is this user's. Root trusts anyone's. */
bool local_is_trusted(int fd);

/* Asks every collector that this user may read what it profiles. `found` must be zeroed. */
bool local_list(struct local_collectors *found, struct error *err);
void local_collectors_free(struct local_collectors *found);

/* Finds the collector of a profiled process, or the one with that pid. The error says why there
 * is none: no such process, another user's, or not started under Sonde. */
bool local_find(pid_t pid, struct local_target *target, struct error *err);

enum local_need {
    LOCAL_NEEDS_NOW,    /* Where its threads are. */
    LOCAL_NEEDS_WINDOW, /* What happens in some seconds to come. */
    LOCAL_NEEDS_PAST,   /* A profile of the time so far. */
};

/* For a process that local_find has just failed on: starts to read it from outside, and gives where
 * to ask. It may leave the error as it is. NULL in a program that cannot do that. */
extern bool (*local_read_from_outside)(pid_t pid, enum local_need need, struct local_target *target,
                                       struct error *err);

#endif
