/* Machine code from any file. */
#include <stdlib.h>

#include "arch/disassembly.h"
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (const struct arch_instruction_set *const *set = arch_instruction_sets; *set; set++) {
        for (size_t at = 0; at < size; at++) {
            if ((*set)->new_instruction_size(data + at, size - at) > size - at ||
                (*set)->decode(data + at, size - at).size - 1 >= size - at)
                abort();
            (*set)->plt_slot(data, size, 0, data[0], at);
        }
    }
    return 0;
}
