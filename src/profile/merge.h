/* merge.h: adds, scales and subtracts profiles by pprof's rules. Not signal-safe.
 *
 * A merge keeps the sample types common to all inputs, in the finest of their units. Equal
 * samples are summed, and samples that sum to zero and entries that nothing uses are left out.
 * The caller owns each profile returned; NULL means failure.
 */
#ifndef SONDE_PROFILE_MERGE_H
#define SONDE_PROFILE_MERGE_H

#include "base/error.h"
#include "profile/profile.h"

/* The label, with the text "true", that marks the base's samples in a comparison. */
#define PROFILE_BASE_LABEL "pprof::base"

/* Merges one profile at a time, so that the inputs need not be in memory together. */
struct merger;

struct merger *merger_create(void);

/* A profile that does not fit the earlier ones is an error, and changes nothing. */
bool merger_add(struct merger *merger, const struct profile *profile, struct error *err);

/* Destroys the merger and returns the sum. */
struct profile *merger_finish(struct merger *merger);

/* The sum of two profiles. */
struct profile *profile_merge(const struct profile *first, const struct profile *second,
                              struct error *err);

/* The merge of one profile. Never fails. */
struct profile *profile_compact(const struct profile *profile);

/* An exact copy, with the same indexes. Much cheaper than profile_compact. */
struct profile *profile_copy(const struct profile *profile);

enum subtraction {
    SUBTRACT_PLAIN,    /* -base, and deltas: equal stacks cancel. */
    SUBTRACT_LABELLED, /* -diff_base: the base's samples stay apart, under PROFILE_BASE_LABEL. */
};

/* `profile` minus `base`. Time and duration are merged as ever; a delta sets its own. */
struct profile *profile_subtract(const struct profile *profile, const struct profile *base,
                                 enum subtraction kind, struct error *err);

/* Scales `profile` so that each sample type sums to what it does in `base`. */
bool profile_normalize(struct profile *profile, const struct profile *base, struct error *err);

#endif
