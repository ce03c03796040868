/* followed.h: the processes that are read from outside, their threads, and their CPU time.
 *
 * What happens to them enters the store as the records that an agent would have sent. These calls
 * take the store's lock themselves, and need the sampler's. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_FOLLOWED_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_FOLLOWED_H

#include "collector/sources/agent/agents.h"
#include "collector/sources/sampler/code_map.h"
#include "inspect/target.h"

/* Of a thread or a process. The kernel's figures are those from before it was followed. */
struct followed_time {
    int64_t start_cpu_ns, start_user_ns, start_system_ns;
    int64_t counted_ns; /* In samples, and as [kernel]... */
    int64_t kernel_ns;  /* ...which is this part. */
};

struct followed_thread {
    pid_t tid, own_tid;
    pid_t root_tid; /* Whose perf events count for it, should it have two sets; or 0. */
    char name[WIRE_NAME_SIZE];
    struct followed_time time;
};

/* One image of a process. */
struct followed {
    struct followed_set *set;
    struct process *process; /* Held. */
    struct code_map code;
    struct map threads;      /* By tid. */
    struct target_stat stat; /* As it began to be followed; zero if it had ended by then. */
    struct followed_time time;
    int64_t used_ns, counted_then_ns; /* At the last reading of its clock. */
    int64_t checked_ns;               /* When it was last seen to live. */
    bool is_gone;                     /* Its last records may still be unread. */
    bool has_ended_threads;
    /* For ptrace: when /proc was last read, and its clock then and at the last round. */
    int64_t surveyed_ns, surveyed_clock_ns, sampled_clock_ns;
};

/* Set `agents` and `period_ns` in a zeroed one. */
struct followed_set {
    struct agents *agents;
    int64_t period_ns;
    bool misses_kernel; /* No sample falls in system time. */
    bool has_lost;      /* Samples. */
    struct map by_pid;
    struct wire_record record;
};

/* Follows a process that is running already, with its code but no thread. NULL if it has ended. */
struct followed *followed_adopt(struct followed_set *set, pid_t pid);

/* Follows a new child, with its first thread. */
struct followed *followed_fork(struct followed *parent, pid_t pid, const char *name,
                               int64_t time_ns);

/* Follows a program that has just been executed by a process which was not followed, and had used
 * `cpu_ns`. It has one thread and no code yet. */
struct followed *followed_begin(struct followed_set *set, pid_t pid, const char *name,
                                int64_t time_ns, int64_t cpu_ns);

/* If it is the first process, makes the mapped file with that path the recording's program. */
void followed_note_executable(struct followed *followed, const char *path);

/* Frees the image and returns the next, which has one thread and no code yet. */
struct followed *followed_exec(struct followed *old, const char *name, int64_t time_ns);

/* Frees it, and has the store retire its process. */
void followed_end(struct followed *followed, enum process_ending ending);

/* The thread, which is added if it is not known. With a `name`, it has just started; otherwise its
 * name and the time that it has used are read from /proc. */
struct followed_thread *followed_thread(struct followed *followed, pid_t tid, const char *name);

void followed_name_thread(struct followed *followed, struct followed_thread *thread,
                          const char *name);

/* Frees the thread. */
void followed_end_thread(struct followed *followed, struct followed_thread *thread,
                         int64_t time_ns);

/* Notes code that was mapped. */
void followed_map(struct followed *followed, const struct proc_mapping *mapping);

/* Counts CPU time under a stack of the dictionary's. */
void followed_count(struct followed *followed, struct followed_thread *thread, uint32_t stack,
                    int64_t periods, int64_t time_ns);

/* Counts the whole periods in `ns` as [kernel]. */
void followed_count_kernel(struct followed *followed, struct followed_thread *thread, int64_t ns);

/* Reads its CPU clock, counts the system time that samples miss, and notices its end. Call it just
 * after its samples were counted. Returns whether it has run. */
bool followed_settle(struct followed *followed);

#endif
