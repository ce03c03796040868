#include "inspect/rlimits.h"

#include <stdbool.h>
#include <sys/resource.h>

#include "base/clock.h"

static int64_t limit_of(int resource, int64_t unit)
{
    struct rlimit limit;
    bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_max < (rlim_t)(INT64_MAX / unit);
    return is_set ? (int64_t)limit.rlim_max * unit : 0;
}

int64_t rlimits_cpu_ns(void)
{
    return limit_of(RLIMIT_CPU, NS_PER_S);
}

int64_t rlimits_memory_bytes(void)
{
    int64_t space = limit_of(RLIMIT_AS, 1);
    int64_t data = limit_of(RLIMIT_DATA, 1);
    return space == 0 || (data != 0 && data < space) ? data : space;
}
