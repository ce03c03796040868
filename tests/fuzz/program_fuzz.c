/* The first bytes of a file that is about to be executed. */
#include "fuzz/fuzz.h"

#include <string.h>

#include "base/memory.h"
#include "wire/program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *start = memcpy(xcalloc(size + 1, 1), data, size);
    const char *interpreter = NULL;
    if (wire_program_kind(start, size, &interpreter) == WIRE_PROGRAM_SCRIPT &&
        (interpreter < start || interpreter + strlen(interpreter) > start + size))
        abort();
    free(start);
    return 0;
}
