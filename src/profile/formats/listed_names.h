/* listed_names.h: the names that a debug=1 text lists under each record. profile_read keeps them as
 * hidden comments, since the program's own file or its server gives better ones. Not signal-safe.
 */
#ifndef SONDE_PROFILE_FORMATS_LISTED_NAMES_H
#define SONDE_PROFILE_FORMATS_LISTED_NAMES_H

#include "profile/profile.h"

/* Names the locations that still have no name, and removes those comments. */
void listed_names_apply(struct profile *profile);

#endif
