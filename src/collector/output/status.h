/* status.h: gathers the facts of a recording. Any thread; hold no lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_STATUS_H
#define SONDE_COLLECTOR_OUTPUT_STATUS_H

#include <math.h>

#include "collector/collector.h"

/* Adds the facts to a profile of this name, with visible
 * comments for those that bear on its numbers. */
void status_annotate(struct collector *collector, struct profile *profile, const char *name);

/* Toward zero, and with room left for sums. */
static inline int64_t whole_number(double value)
{
    return (int64_t)fmax(-0x1p62, fmin(value, 0x1p62));
}

#endif
