/* A byte of choices, and then the code of an allocator's entry from any file. */
#include <stdlib.h>

#include "arch/patch_plan.h"
#include "fuzz/fuzz.h"
#include "symbols/disassemble.h"

enum { ADDRESS = 4096 };

static const struct cs_insn *decode(void *decoder, struct arch_code code)
{
    return decoder_read(decoder, code.bytes, code.size, code.address);
}

static uint64_t take_padding(void *context, uint64_t low, uint64_t high, uint8_t *copy)
{
    (void)context, (void)high;
    copy[ARCH_JUMP_SIZE - 1] = 0;
    return low;
}

static void on_branch(void *function, uint64_t from, uint64_t to)
{
    if (from - ADDRESS >= ((struct arch_code *)function)->size || to > UINT32_MAX)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct instruction_decoder *decoder;
    if (size == 0 || (decoder == NULL && (decoder = decoder_open()) == NULL))
        return 0;
    struct arch_code function = {data + 1, ADDRESS, size - 1};
    struct arch_patch_request request = {.function = function,
                                         .others_run = data[0] & 1,
                                         .block = data[0] & 2 ? 0 : -1,
                                         .size = data[0] & 4 ? 1 : -1,
                                         .count = data[0] & 8 ? 4 : -1,
                                         .arity = data[0] & 16 ? 5 : 6,
                                         .context = decoder,
                                         .decode = decode,
                                         .take_padding = take_padding};
    struct arch_patch patch;
    if (arch_plan_patch(&request, &patch) &&
        (!arch_patch_is_sound(&patch) || patch.prologue_size > function.size))
        abort();
    arch_thunk_target(function);
    arch_find_branches(function, 0, UINT32_MAX, on_branch, &function);
    return 0;
}
