#include "profile/unsample.h"

#include <math.h>

#include "profile/profile.h"

double unsample_weight(double object_size, int64_t rate)
{
    return rate <= 1 ? 1 : 1 / (1 - exp(-object_size / (double)rate));
}

struct heap_amount unsample_heap(struct heap_amount sampled, int64_t rate)
{
    if (sampled.objects == 0 || sampled.bytes == 0)
        return (struct heap_amount){0};
    if (rate <= 1)
        return sampled;
    double weight = unsample_weight((double)sampled.bytes / (double)sampled.objects, rate);
    return (struct heap_amount){profile_value_of((double)sampled.objects * weight),
                                profile_value_of((double)sampled.bytes * weight)};
}
