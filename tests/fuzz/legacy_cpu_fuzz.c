/* The binary CPU formats, with their memory map or Java names. */
#include "fuzz/profile_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return check_reader(legacy_read_cpu, false, data, size);
}
