/* state.h: the collector's insides, for its own files only. Not signal-safe. */
#ifndef SONDE_COLLECTOR_STATE_H
#define SONDE_COLLECTOR_STATE_H

#include <pthread.h>

#include "collector/budget.h"
#include "collector/intake/control.h"
#include "collector/intake/door.h"
#include "collector/intake/doorbells.h"
#include "collector/intake/feed.h"
#include "collector/output/saver.h"
#include "collector/parts.h"

/* The process that the recording is about. Its pid outlives any one image. */
struct first_process {
    pid_t pid;
    int pidfd; /* Or -1. */
    bool has_greeted;
    bool is_explained;        /* The facts say why it will not greet. */
    bool lacks_summary;       /* Nobody will print them, so that is said at once. */
    bool may_leave, has_left; /* It started this collector itself; and has stopped recording. */
    bool is_going, is_gone;   /* It has ended; and its records have been read. */
    bool is_told;             /* `ending` is from its parent. */
    enum facts_ending ending;
    int ending_code;
    char *command;
    uint32_t executable_module;
};

/* A process that ended before all of its forks had greeted, whose blocks they may inherit. */
struct estate {
    uint64_t id, family;
    uint32_t name;
    struct heap_owner *owner;
    bool leaves_remains;
    int expected_forks;
    int64_t deadline_ns;
};

/* What the facts are made of. Live feeds add their own part when asked. */
struct ledger {
    int64_t processes;
    double cpu_ended_ns, cpu_outside_ns, cpu_sampled_ns, cpu_truncated_ns, cpu_stacks;
    double lost[WIRE_LOSS_COUNT];
    int64_t frees_lost;
    int64_t resident_bytes, resident_anonymous_bytes, resident_heap_bytes, resident_peak_bytes;
    struct feed_rates rates;  /* The latest that were not 0. */
    struct map executables;   /* By module: 1 if its malloc was not the agent's. */
    struct warnings warnings; /* These two are guarded by `notes_lock`. */
    struct warnings unseen;
};

struct collector {
    const struct settings *settings;
    struct catalog *catalog;
    VEC(void *) part_states;
    int64_t start_ns;
    int events; /* An epoll of the door and the pidfds. */
    int news, stop_request;
    pthread_t thread;
    bool has_thread;
    struct control control;
    struct saver saver;
    pthread_mutex_t turnstile, lock, notes_lock;

    /* The rest is guarded by `lock`. */
    struct wire_session session;
    struct collector_wishes wishes;
    char *drop_frames;
    int contention_readers;
    struct door door;
    struct doorbells doorbells;
    struct first_process first;
    struct process *oldest; /* Each is the head of a struct feed. */
    VEC(struct estate) estates;
    int expected_children;   /* Announced, but yet to greet... */
    int64_t expect_until_ns; /* ...and how long they are given. */
    enum collector_phase phase;
    int64_t now_ns;                       /* Of the current or last drain. */
    int64_t last_arrival_ns, last_end_ns; /* Of any process. */
    int64_t next_look_ns, look_interval_ns, last_beat_ns, last_survey_ns;
    size_t files_swept; /* symbolizer_files_opened, when idle files were last closed. */
    int64_t last_sweep_ns;
    bool is_stopped;
    VEC(struct feed *) queue; /* For draining in order of time. */
    struct wire_record record;

    struct counters counters;
    struct heap heap;
    text_list resources;
    struct budget budget;
    struct ledger ledger;
};

/* Loops over the live feeds, oldest first. The body must not end one. */
#define FEED_EACH(each, collector)                                                                 \
    for (struct feed * (each) = (struct feed *)(collector)->oldest; (each) != NULL;                \
         (each) = (struct feed *)(each)->process.next)

/* Calls a function of every part that has it. */
#define TELL_PARTS(collector, function, ...)                                                       \
    do {                                                                                           \
        for (size_t part_ = 0; part_ < (collector)->part_states.count; part_++)                    \
            if (collector_parts[part_]->function != NULL)                                          \
                collector_parts[part_]->function((collector)->part_states.items[part_],            \
                                                 ##__VA_ARGS__);                                   \
    } while (0)

/* Adds a sentence, once, to the facts' `warnings`. Needs no lock. */
void collector_warn(struct collector *collector, const char *format, ...) PRINTF_LIKE(2, 3);

/* Now, or when the last process ended. Needs the lock. */
int64_t collector_end_ns(const struct collector *collector);

/* Starts a thread that has a small stack if `is_light`. Sets errno on failure. */
bool collector_spawn(pthread_t *thread, void *(*run)(void *), void *argument, bool is_light);

#endif
