/* labels.h: reads the labels of samples. Not signal-safe. */
#ifndef SONDE_PROFILE_LABELS_H
#define SONDE_PROFILE_LABELS_H

#include "profile/profile.h"

/* The unit of every numeric label key, as pprof decides it: the first that a sample gives, else
 * the key itself ("bytes" for `request` and `alignment`). The result is indexed by the key's
 * string index, holds NULL for other strings, and is released with free(). */
const char **profile_label_units(const struct profile *profile);

/* A sample's first label with this key, or NULL. */
const struct profile_label *profile_find_label(const struct profile *profile, size_t sample,
                                               const char *key);

/* The number in its label `pid`, or 0. */
int64_t profile_sample_pid(const struct profile *profile, size_t sample);

/* Removes the samples of every other process. With 0 it removes none. */
void profile_keep_process(struct profile *profile, int64_t pid);

#endif
