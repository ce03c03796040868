/* merge_header.h: the part of a merge that is not samples: types, units, times and comments.
 * Private to merge.c; not signal-safe. */
#ifndef SONDE_PROFILE_MERGE_HEADER_H
#define SONDE_PROFILE_MERGE_HEADER_H

#include "base/error.h"
#include "profile/profile.h"

/* Where one of the sum's sample types is in an input, and the factor between their units. */
struct merge_column {
    size_t index;
    double ratio;
};

/* Makes `sum`, which is empty if `is_first`, ready for the samples of `input`: drops the types
 * that `input` lacks, and moves to finer units. Returns a column for each type left, to be
 * released with free(); or NULL, with `sum` unchanged, if the two do not fit. */
struct merge_column *merge_header(struct profile *sum, const struct profile *input, bool is_first,
                                  struct error *err);

/* `value` times `ratio`, rounded; exact when the ratio is 1. */
int64_t merge_scale_value(int64_t value, double ratio);

#endif
