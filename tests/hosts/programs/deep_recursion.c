/* Recurses tens of thousands of frames deep on the growing main stack and a million
 * deep on a large thread stack, computing and allocating at the bottom. */
#include "common.h"

NOINLINE static long descend(long levels)
{
    if (levels == 0) {
        for (int i = 0; i < 500; i++)
            mixed_work();
        return 0;
    }
    long below = descend(levels - 1);
    keep(&below);
    return below + 1;
}

static void *descend_far(void *argument)
{
    FOR_SECONDS (0.6)
        CHECK(descend(1000000) == 1000000);
    return argument;
}

int main(void)
{
    FOR_SECONDS (0.6)
        CHECK(descend(30000) == 30000);

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, 256 << 20) == 0);
    CHECK(pthread_create(&thread, &attributes, descend_far, NULL) == 0);
    join_thread(thread);
    return report_ok();
}
