#include "collector/store/clocks.h"

#include <stdbool.h>

#include "base/clock.h"

/* Emulated kernels do not keep their coarse clocks exactly in step. */
#define SMALLEST_OFFSET_NS (100 * INT64_C(1000))

/* The coarse clocks move together, at ticks, so between two ticks the gap is exact. */
int64_t clocks_gap_ns(void)
{
    for (;;) {
        int64_t before_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
        int64_t date_ns = clock_ns(CLOCK_REALTIME_COARSE);
        if (clock_ns(CLOCK_MONOTONIC_COARSE) - before_ns < SMALLEST_OFFSET_NS / 2)
            return date_ns - before_ns;
    }
}

static bool is_near(int64_t one_ns, int64_t other_ns)
{
    return one_ns > other_ns - SMALLEST_OFFSET_NS && one_ns < other_ns + SMALLEST_OFFSET_NS;
}

int64_t clocks_offset_ns(int64_t gap_ns, int64_t *known_ns)
{
    int64_t earlier_ns = *known_ns;
    *known_ns = clocks_gap_ns();
    /* The date may have been set since the process looked. */
    if (gap_ns == 0 || is_near(gap_ns, *known_ns) || is_near(gap_ns, earlier_ns))
        return 0;
    return clocks_convert(*known_ns, gap_ns);
}
