/* expansion.h: refuses a small file that stands for a vast profile. Not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_EXPANSION_H
#define SONDE_PROFILE_FORMATS_EXPANSION_H

#include "base/error.h"
#include "profile/profile.h"

/* A file stores each location and name once, and reports spell them out at each use. False if that
 * is out of all proportion to `file_size`, the bytes that `profile` was read from. */
bool expansion_check(const struct profile *profile, size_t file_size, struct error *err);

#endif
