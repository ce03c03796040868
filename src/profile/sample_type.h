/* sample_type.h: picks one of a profile's sample types. Not signal-safe. */
#ifndef SONDE_PROFILE_SAMPLE_TYPE_H
#define SONDE_PROFILE_SAMPLE_TYPE_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* The index of the type with exactly this name, or -1. */
int sample_type_find(const struct profile *profile, const char *name);

/* Appends the names of the types, with commas. */
void sample_type_list(const struct profile *profile, struct buffer *out);

/* Resolves a user's choice: a name, an index, or NULL or "" for the profile's default.
 * The error lists the types that there are. */
bool sample_type_select(const struct profile *profile, const char *choice, size_t *index,
                        struct error *err);

#endif
