/* Detection, gzip, and the heap, jemalloc, contention, count, threadz and Java readers. */
#include "fuzz/profile_checks.h"
#include "profile/formats/listed_names.h"
#include "profile/formats/read.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    proto_may_start(data, size);
    struct profile *profile = profile_read(data, size, NULL, NULL);
    if (profile != NULL)
        listed_names_apply(profile);
    return check_profile(profile);
}
