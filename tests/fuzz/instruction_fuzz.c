/* Machine code from any file. */
#include <stdlib.h>

#include "arch/disassembly.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size; at++)
        if (arch_new_instruction_size(data + at, size - at) > size - at ||
            arch_decode(data + at, size - at).size - 1 >= size - at)
            abort();
    return 0;
}
