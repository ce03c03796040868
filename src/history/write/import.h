/* import.h: gives a profile's samples their series in a history. Not signal-safe. */
#ifndef SONDE_HISTORY_WRITE_IMPORT_H
#define SONDE_HISTORY_WRITE_IMPORT_H

#include "history/file/curve_table.h"
#include "history/file/names.h"
#include "profile/profile.h"

/* Fills `series` with one for each sample, by its stack and labels. The sample's values are the
 * series' units, and the profile has as many types as the kind. Labels with the key `left_out` are
 * passed over; 0 is none. */
void history_import(struct history_names *names, uint32_t kind, const struct profile *profile,
                    uint32_t left_out, uint32_t *series);

/* Adds the series of the curves. */
void history_import_curves(struct history_names *names, uint32_t series[CURVE_COUNT]);

/* Appends a profile without samples to a history's `descriptions`. It gives the ranges of the
 * profile `name` their types, period, executable and comments. Long comments are cut to fit about
 * `room` bytes. */
void history_describe(struct buffer *descriptions, const char *name, struct profile *profile,
                      size_t room);

#endif
