/* The reader of perf script text. */
#include "fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return check_reader(perf_script_read, true, data, size);
}
