/* noise.h: how much a sampled value would vary if the same run were sampled again.
 *
 * A value made of n samples that each weigh w has the variance n·w², as samples are rare and
 * independent events. The profile's types and period tell n. Not signal-safe.
 */
#ifndef SONDE_REPORT_NOISE_H
#define SONDE_REPORT_NOISE_H

#include "profile/profile.h"

enum noise_basis {
    NOISE_NONE,    /* An exact count, such as of threads, or no way to tell. */
    NOISE_COUNTED, /* Each `per_sample` of column `count` is one sample. */
    NOISE_HEAP,    /* A sample for each `per_sample` bytes; `count` holds objects. */
};

struct noise_model {
    enum noise_basis basis;
    size_t value, count, bytes; /* Indexes of sample types. */
    double per_sample;
};

/* The model for sample type `index`. */
struct noise_model noise_model_of(const struct profile *profile, size_t index);

/* The variance of one sample's value, given all its values and what they were multiplied by. */
double noise_variance(const struct noise_model *model, const int64_t *values, double scale);

/* The change that chance alone exceeds about one time in twenty: two standard deviations. */
int64_t noise_margin(double variance);

#endif
