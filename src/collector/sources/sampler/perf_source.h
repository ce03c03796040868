/* perf_source.h: follows processes by the records of perf events. Needs the sampler's lock; not
 * signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_PERF_SOURCE_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_PERF_SOURCE_H

#include "collector/sources/sampler/followed.h"
#include "inspect/perf.h"

struct perf_source {
    struct followed_set *set;
    struct perf_session *session;
    bool is_stale;       /* Records were lost, so the maps must be read again. */
    struct map executed; /* By pid: the text id of its new name, until its executable is mapped. */
    pid_t expected;      /* It is followed from its next exec on... */
    int64_t expected_cpu_ns; /* ...and had used this much before. */
};

/* Follows a running process and its descendants. False with errno set if the process itself cannot
 * be sampled; for a descendant that is a note. */
bool perf_source_attach(struct perf_source *source, pid_t pid);

/* Opens events on a process of one thread that is about to execute a program. */
bool perf_source_expect(struct perf_source *source, pid_t pid);

/* Samples a thread of an agent's process, and the threads that it starts. */
bool perf_source_take_thread(struct perf_source *source, struct followed *followed, pid_t tid);

/* Takes in what the rings hold. */
void perf_source_drain(struct perf_source *source);

#endif
