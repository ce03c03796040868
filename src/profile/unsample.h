/* unsample.h: from sampled allocations to an estimate of all of them. Not signal-safe. */
#ifndef SONDE_PROFILE_UNSAMPLE_H
#define SONDE_PROFILE_UNSAMPLE_H

#include <stdint.h>

struct heap_amount {
    int64_t objects, bytes;
};

/* How many allocations one sample of `object_size` bytes stands for, when the gaps between
 * samples are exponential with a mean of `rate` bytes. A rate of 1 or less is exact. */
double unsample_weight(double object_size, int64_t rate);

/* Go's rule: both numbers times the weight of the mean object, truncated. */
struct heap_amount unsample_heap(struct heap_amount sampled, int64_t rate);

#endif
