/* recording.h: what every reader of a recording's folder checks. Not signal-safe. */
#ifndef SONDE_PROFILE_RECORDING_H
#define SONDE_PROFILE_RECORDING_H

#include "base/warnings.h"

/* Exists while the files of a save take the place of the last one's. */
#define RECORDING_UNFINISHED_FILE ".unfinished"

/* Adds a warning, once, if the folder's files may be of different saves. */
void recording_check(const char *folder, struct warnings *warnings);

#endif
