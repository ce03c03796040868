/* saver.h: writes the recording as it goes, so that killing the collector loses little.
 *
 * It saves every 20 seconds, and sooner each time the cgroup comes closer to its limit, since the
 * kernel may then kill both halves at once. A save that would itself reach the limit is left out.
 * It also takes the dated snapshots, and keeps symbol tables within what memory allows.
 * Any thread; hold no other lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_SAVER_H
#define SONDE_COLLECTOR_OUTPUT_SAVER_H

#include <pthread.h>

#include "collector/collector.h"
#include "collector/output/cgroup.h"
#include "collector/output/folder.h"

struct output {
    struct folder folder;
    int64_t every_ns, keep, next_snapshot_ns;
    bool has_failed; /* At the last attempt, which was reported. */
};

struct saver {
    struct cgroup cgroup; /* These two never change. */
    int64_t oom_kills_before;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* Held while saving. */
    pthread_cond_t changed;
    bool is_stopping;
    VEC(struct output) outputs;
    int64_t next_save_ns;
    uint64_t saved_changes;
    int quiet_saves;
    int64_t last_headroom, saved_headroom; /* Of the cgroup's memory. */
    bool has_lacked_memory;                /* For a save, which was reported. */
};

void saver_init(struct saver *saver);

/* Claims the folder that `settings` ask for, if any. `program` names a default one, or is NULL. */
bool saver_add_output(struct saver *saver, const struct settings *settings, pid_t pid,
                      const char *program, struct error *err);

/* Whether the folder that `settings` name is written already. */
bool saver_has_output(struct saver *saver, const struct settings *settings, pid_t pid);

bool saver_start(struct collector *collector, struct error *err);

/* Waits for a save that is under way. */
void saver_stop(struct saver *saver);

void saver_free(struct saver *saver);

#endif
