/* Detection, gzip, and the heap, jemalloc, contention, count, threadz and Java readers. */
#include "fuzz/profile_checks.h"
#include "profile/formats/read.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    proto_may_start(data, size);
    return check_profile(profile_read(data, size, NULL, NULL));
}
