/* Any bytes as machine code: the search for a frame ends, and reads only what it was given. */
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "unwind/frame_search.h"

enum { START = 1 << 20 };

struct code_bytes {
    const uint8_t *data;
    size_t size;
};

static bool read_bytes(void *source, uintptr_t address, uint8_t *out, size_t size)
{
    const struct code_bytes *code = source;
    return span_holds((struct span){START, START + code->size}, address, size) &&
           memcpy(out, code->data + (address - START), size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct frame_search search = {.read_code = read_bytes};
    struct code_bytes code = {data, size};
    struct cfi_row row;
    search.source = &code;
    for (int follows_call = 0; follows_call <= 1; follows_call++)
        if (frame_search(&search, START + size / 8 * 4, follows_call, &row) && row.cfa.value < 0)
            abort();
    return 0;
}
