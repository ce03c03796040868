/* diff.h: what changed between two profiles, and whether chance could explain it.
 * Frames are matched by name, so the two may come from different builds. Not signal-safe. */
#ifndef SONDE_REPORT_DIFF_H
#define SONDE_REPORT_DIFF_H

#include "profile/merge.h"
#include "report/flame.h"
#include "report/gate.h"

struct change {
    int64_t before, after;
    int64_t noise; /* A difference up to this size may be chance. */
};

struct diff_row {
    const struct frame *frame;
    struct change flat, cum;
};

struct diff {
    const struct view *view;
    struct diff_observer *observer;
    struct change total; /* Of the samples that the filters left. */
    /* By the size of the change that the options sort on; those beyond noise first. */
    VEC(struct diff_row) rows;
    /* For the printers. The caller may set them. */
    const struct run_means *means;
    const struct gate *gate;
    bool is_averaged; /* Several runs on a side are shown as their mean, not their sum. */
};

/* How the two profiles were sampled, which subtracting them forgets. */
struct diff_sampling {
    int64_t base_period, new_period;
    double base_scale, new_scale; /* What the values were multiplied by. */
    bool is_labelled;             /* The base's samples are marked, if it has any. */
};

struct diff_request {
    enum subtraction kind;
    bool normalize;
    const char *sample_index; /* As the view will have it. */
};

/* `latest` minus `base`, owned by the caller, or NULL if they do not fit. Fills `sampling`. */
struct profile *diff_subtract(const struct profile *latest, const struct profile *base,
                              const struct diff_request *request, struct diff_sampling *sampling,
                              struct error *err);

/* The view is of a subtraction, best a labelled one. Without `sampling`, both sides are taken to
 * have the view's period. The diff borrows the view. */
void diff_build(struct diff *diff, const struct view *view, const struct diff_sampling *sampling);

/* The change in one box of a flame graph of the same view. */
struct change diff_change_of(const struct diff *diff, const struct flame *flame,
                             const struct flame_node *node);

void diff_free(struct diff *diff);

/* The best that is known of one run's total: exact if it can be, and with the spread of the runs
 * in its noise. Needs `means`, and ignores -divide_by. */
struct change diff_mean_change(const struct diff *diff);

/* The row's flat or cum, whichever the options sort on. */
const struct change *diff_sorted_change(const struct diff *diff, const struct diff_row *row);

static inline int64_t change_size(const struct change *change)
{
    return view_add(change->after, -change->before);
}

static inline bool change_is_noise(const struct change *change)
{
    return llabs(change_size(change)) <= change->noise;
}

#endif
