/* units.h: the units of memory and time that profiles use.
 * Thread-safe; not signal-safe. */
#ifndef SONDE_PROFILE_UNITS_H
#define SONDE_PROFILE_UNITS_H

#include <stdint.h>

#include "base/text.h"

/* How many of `to` make one `from`; 0 if they do not measure the same thing. */
double unit_ratio(const char *from, const char *to);

struct scaled_value {
    double value;
    const char *unit; /* The short name ("MiB", "ms"), "" for a count, or the caller's `to`. */
};

/* Converts as pprof does. `to` may be "auto" or "minimum", for the largest unit in which the
 * value is at least 1. A value in an unknown unit is unchanged. Bytes are in KiB, MiB and so on,
 * unless `to` is one of pprof's names for those, such as "MB". */
struct scaled_value unit_scale(int64_t value, const char *from, const char *to);

/* The same as text, with at most two decimals: "1.50MiB", "20ms", "0". */
struct short_text unit_label(int64_t value, const char *from, const char *to);

/* The same with pprof's names, "1.50MB": for text that programs match, such as a frame's name. */
struct short_text unit_pprof_label(int64_t value, const char *from, const char *to);

#endif
