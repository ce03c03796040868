/* labels.h: reads the labels of samples. Not signal-safe. */
#ifndef SONDE_PROFILE_LABELS_H
#define SONDE_PROFILE_LABELS_H

#include "profile/profile.h"

/* The unit of every numeric label key, as pprof decides it: the first that a sample gives, else
 * the key itself ("bytes" for `request` and `alignment`). The result is indexed by the key's
 * string index, holds NULL for other strings, and is released with free(). */
const char **profile_label_units(const struct profile *profile);

#endif
