/* code_start.h: the address that a mapping's start has in its file, which profile.proto has no
 * field for. It travels as a hidden comment. Not signal-safe. */
#ifndef SONDE_PROFILE_CODE_START_H
#define SONDE_PROFILE_CODE_START_H

#include "profile/profile.h"

#define CODE_START_UNKNOWN UINT64_MAX

void code_start_write(struct profile *profile, uint32_t mapping, uint64_t address);

/* One address, or CODE_START_UNKNOWN, for each mapping. The caller frees them. */
uint64_t *code_start_read_all(const struct profile *profile);

#endif
