/* diff.h: what changed between two profiles, and whether chance could explain it.
 * Frames are matched by name, so the two may come from different builds. Not signal-safe. */
#ifndef SONDE_REPORT_DIFF_H
#define SONDE_REPORT_DIFF_H

#include "profile/merge.h"
#include "report/view.h"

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
    struct change total; /* Of the samples that the filters left. */
    /* By the size of the change that the options sort on; those beyond noise first. */
    VEC(struct diff_row) rows;
};

/* How the two profiles were sampled, which subtracting them forgets. */
struct diff_sampling {
    int64_t base_period, new_period;
    double new_scale; /* What normalizing multiplied the new values by. */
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

void diff_free(struct diff *diff);

/* Whether the total grew by more than `percent` of the base, and by more than noise. */
bool diff_exceeds(const struct diff *diff, double percent);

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
