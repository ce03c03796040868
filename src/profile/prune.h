/* prune.h: cuts callees off stacks, by function name. Private to the filters; not signal-safe. */
#ifndef SONDE_PROFILE_PRUNE_H
#define SONDE_PROFILE_PRUNE_H

#include "profile/pattern.h"
#include "profile/profile.h"

/* Removes what the leafmost match calls, keeping the match. Returns whether any name matched. */
bool prune_from(struct profile *profile, struct pattern *pattern);

#endif
