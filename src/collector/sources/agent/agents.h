/* agents.h: the processes that have an agent, from each one's hello to its end.
 *
 * For the intake thread, with the store's lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_AGENTS_H
#define SONDE_COLLECTOR_SOURCES_AGENT_AGENTS_H

#include "collector/sources/agent/doorbells.h"
#include "collector/sources/agent/listener.h"
#include "collector/sources/agent/requests.h"
#include "collector/sources/outside/files.h"
#include "collector/sources/threads/threads.h"
#include "collector/sources/tracing/tracer.h"
#include "collector/store/budget.h"

/* How long a child that was announced may take to connect. */
#define AGENTS_HELLO_NS NS_PER_S

struct agents {
    struct store *store;
    struct files *files;
    struct threads *threads;
    struct tracer *tracer;
    struct agent_requests control;
    struct doorbells doorbells;
    struct budget budget;
    int ends;             /* An epoll of pidfds, each with its process as its data. */
    int64_t clock_gap_ns; /* Ours, at the last hello (clocks.h). */
    int64_t horizon_ns;   /* Every process that has written anything before this is known. */
    int64_t newest_ns;    /* The latest start among this drain's hellos, or 0. */
    VEC(struct process *) exited_parents; /* Held until their forks have connected. */
    VEC(pid_t) unentered;        /* Their last images have executed programs that said no hello. */
    int expected_children;       /* Announced, but yet to connect... */
    int64_t expect_until_ns;     /* ...and how long they are given. */
    VEC(struct process *) queue; /* The ring reader's, with the next. */
    struct wire_record record;
};

/* For listener_serve, with the agents as its context. */
void agents_admit(void *context, struct connection *connection);

/* Puts a process on the store's list, and follows its threads and its end. It needs no agent. */
void agents_add_process(struct agents *agents, struct process *process);

/* A pidfd that `ends` reports with `data`, or -1. */
int agents_watch_pid(struct agents *agents, pid_t pid, void *data);

/* Marks the image as ended, to be retired after its last record. It ended as its header says, or
 * else as `presumed`. Only the first call counts. */
void agents_mark_ended(struct agents *agents, struct process *process,
                       enum process_ending presumed);

/* Settles its heap and accounts, and takes it off the store's list. */
void agents_retire(struct agents *agents, struct process *process);

/* Stops reading a segment that was overwritten, and notes that. */
void agents_give_up(struct agents *agents, struct process *process);

/* Takes in the flags, rates and losses of its header. Cheap. */
void agents_read_header(struct agents *agents, struct process *process);

/* Ends the exited parents whose forks have all connected or had their time, or else `all`. */
void agents_settle_parents(struct agents *agents, bool all);

#endif
