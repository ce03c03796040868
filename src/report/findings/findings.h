/* findings.h: what a recording says, as data: the problems, the heaviest functions of each
 * profile, the worst locks, and what could not be seen. print.h turns it into text or JSON.
 *
 * Runtime internals are charged to their callers. All text belongs to the findings, and may be
 * other people's: escape it where it is shown. Not signal-safe.
 */
#ifndef SONDE_REPORT_FINDINGS_FINDINGS_H
#define SONDE_REPORT_FINDINGS_FINDINGS_H

#include "base/error.h"
#include "profile/profile.h"

enum finding_level {
    FINDING_ALERT,  /* Something went wrong with the program, or with the recording as a whole. */
    FINDING_RESULT, /* What a profile shows. */
    FINDING_NOTE,   /* What limits the results. */
};

struct finding_row {
    const char *function;
    const char *caller; /* Its heaviest caller that has a name, or NULL. */
    const char *reason; /* Of a wait, or a thread's state; or NULL. */
    int64_t value;      /* Flat; of a phase, with all that it calls. */
    bool skips_frames;  /* In some stack, other frames lie between it and `caller`. */
};

struct finding_rows {
    const struct finding_row *items; /* Heaviest first. */
    size_t count;
    int64_t total; /* Of those left out too. */
};

struct finding {
    /* Stable: "deadlock", "cpu", "heap", "peak", "allocs", "locks", "waits", "idle", "symbols"…
     * docs/report.md lists them. The rows of "locks" are in `locks` when the locks have names. */
    const char *id;
    enum finding_level level;
    const char *title, *text;
    /* Where to look further. NULL when the finding rests on no profile; `profile` is also NULL
     * when the source was a single one. */
    const char *profile, *sample_type, *unit;
    struct finding_rows rows;
    int64_t folded;    /* The part of rows.total that was in runtime internals or the kernel. */
    int64_t in_kernel; /* The kernel's part of that. */
};

struct finding_lock {
    const char *name;
    int64_t delay_ns, contentions;
    struct finding_rows holders, waiters; /* In nanoseconds, from `mutex` and from `block`. */
};

struct finding_step {
    const char *command, *purpose;
};

struct findings {
    const char *headline;           /* The program, how long it ran and how it ended. */
    VEC(struct finding) all;        /* By level. */
    VEC(struct finding_lock) locks; /* Worst first. */
    size_t lock_count;              /* With those that were left out for lack of rows. */
    VEC(struct finding_step) next;  /* The commands to type, the most useful first. */
    struct arena storage;
};

struct findings_options {
    const char *source;       /* As the user would type it, quoted for a shell: for `next`. */
    const char *profile_name; /* Of a single profile, if that is known; else NULL. */
    size_t row_count;         /* Of each table. */
    bool keep_runtime;        /* Do not fold runtime internals. */
    bool has_trace;
    bool is_range; /* A range was asked for, even if it is all that there is. */
    /* If set, `locks` has only those with a name, or a function in a stack, that this accepts. */
    bool (*finds)(const void *search, const char *name);
    const void *search;
};

/* Gives the recording's profile of that name, which the findings then own; NULL if it has none. */
typedef struct profile *findings_loader(void *context, const char *name);

/* Fills zeroed findings. False, with nothing to free, if there was no profile at all. */
bool findings_of_recording(struct findings *findings, findings_loader *load, void *context,
                           const struct findings_options *options);

/* The same for one profile from any tool, which is left unchanged. */
void findings_of_profile(struct findings *findings, const struct profile *profile,
                         const struct findings_options *options);

/* The finding with that id, or NULL. */
const struct finding *findings_find(const struct findings *findings, const char *id);

/* Keeps only the samples of `mutex` or `block` that one finding is about. `part` is "waits", "idle"
 * or "unexplained", as the finding's id, or "lock=" and a lock's name. */
bool findings_keep_part(struct profile *profile, const char *part, struct error *err);

void findings_free(struct findings *findings);

#endif
