/* The reader of folded stacks. */
#include "fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return check_reader(folded_read, true, data, size);
}
