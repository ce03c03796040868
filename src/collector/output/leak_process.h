/* leak_process.h: checks one process for leaks, and makes profiles of the answer. Private to this
 * folder. Hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_LEAK_PROCESS_H
#define SONDE_COLLECTOR_OUTPUT_LEAK_PROCESS_H

#include "collector/output/leak_checks.h"
#include "inspect/leaks/leak_check.h"
#include "profile/leak_summary.h"

struct process_check {
    struct process *process;
    uint32_t exiting_tid; /* In its own namespace, or 0. */
    bool labels_pid;

    /* Results, which the caller frees. The profiles are NULL on failure. */
    struct leak_profiles profiles;
    int64_t paused_ns;
    struct warnings notes;
};

bool process_check_run(struct sources *sources, struct process_check *check, struct error *err);

/* leak_profiles.c */

/* With the sample types of both, and no samples. */
struct profile *leak_profile_create(void);

/* `keys` has the key of each row of the answer. */
void leak_profiles_build(struct process_check *check, const struct leak_answer *answer,
                         const struct sample_key *keys);

#endif
