/* The profile.proto decoder. */
#include "fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return check_profile(proto_decode(data, size, NULL));
}
