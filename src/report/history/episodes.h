/* episodes.h: the stretches of a history that stand out from the time around them.
 * docs/history.md says what counts. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_EPISODES_H
#define SONDE_REPORT_HISTORY_EPISODES_H

#include "history/read/curves.h"

enum episode_kind {
    EPISODE_CPU,
    EPISODE_STALL, /* CPU fell away, and a wait explains it. */
    EPISODE_SHIFT, /* The CPU was spent on something else. */
    EPISODE_LOCK,
    EPISODE_ALLOCATION,
    EPISODE_HEAP,
    EPISODE_RESIDENT,
    EPISODE_THREADS,
    EPISODE_KINDS
};

struct episode_spec {
    const char *name; /* In JSON. */
    enum curve curve;
    const char *profile; /* The one to open. */
};

const struct episode_spec *episode_spec(enum episode_kind kind);

struct episode {
    enum episode_kind kind;
    struct history_range range; /* Whole steps. */
    /* In the unit of curve_value. A level has its value at the end and at the start, and a shift
     * has those of the function alone. */
    double value, normal;
    /* Other people's text. Each is "" if none is known. `caller` is some way above. */
    const char *function, *caller;
    int64_t function_excess; /* Above normal, in the unit of the profile. */
    size_t repeats;          /* Lesser ones of this kind and function, which are not listed. */
    double score;            /* Only for ordering. */
};

struct episodes {
    VEC(struct episode) all; /* Worst first. */
    bool has_more;           /* Lesser ones were left out. */
    bool is_too_short;       /* There is too little time to tell what is normal. */
    history_points points;   /* The curves of the range, which were read on the way. */
    struct arena storage;
};

/* Fills zeroed episodes with those that touch the range. Time outside it counts for what is normal.
 * Free them in any case. */
bool episodes_find(const struct history *history, struct history_range range,
                   struct episodes *episodes, struct error *err);
void episodes_free(struct episodes *episodes);

/* Appends "CPU rose to 100% from 12%, in parse under reload". It is not yet printable. */
void episode_put_text(struct buffer *out, const struct episode *episode);

/* The same, after its range and its time of day, and with its repeats. */
void episode_put_summary(struct buffer *out, const struct history *history,
                         const struct episode *episode);

/* Appends the command that opens it, quoted for a shell. `source` has no range and no quotes. */
void episode_put_command(struct buffer *out, const struct episode *episode, const char *source);

/* Appends SOURCE@FROM..TO as one word for a shell. */
void episode_put_source(struct buffer *out, const char *source, struct history_range range);

#endif
