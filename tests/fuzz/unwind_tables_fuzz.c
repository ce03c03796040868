/* The unwinder's reader of .eh_frame_hdr and .eh_frame, and its expression machine. The input is
 * the two sections, one after the other, as a linker lays them out. */
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "unwind/evaluate.h"

enum { STACK_WORDS = 64, MAX_FUNCTIONS = 8, INDEX_HEADER_SIZE = 12 };

/* Only the stack below is readable, so the sanitizer catches any read that was not checked. */
static bool refuse(const struct memory *memory, uintptr_t start)
{
    (void)memory, (void)start;
    return false;
}

static void try_address(const struct cfi_tables *tables, uintptr_t address)
{
    static uint64_t stack[STACK_WORDS];
    struct registers registers = {.known = ARCH_ALL_REGISTERS};
    for (int i = 0; i < STACK_WORDS; i++)
        stack[i] = registers.value[i % ARCH_REGISTER_COUNT] = (uintptr_t)&stack[i / 2];

    struct cfi_frame frame;
    struct memory memory = {.window_size = 8, .fill = refuse};
    memory_set_in_place(&memory, (struct span){(uintptr_t)stack, (uintptr_t)(stack + STACK_WORDS)});
    struct evaluation evaluation = {.frame = &frame, .memory = &memory, .callee = &registers};
    if (cfi_find(tables, address, &frame))
        evaluate_frame(&evaluation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span all = {(uintptr_t)data, (uintptr_t)data + size};
    struct cfi_tables tables = {.index = all.start, .index_bounds = all, .frame_bounds = all};
    cfi_frames_address(&tables);
    for (size_t i = 0, at = INDEX_HEADER_SIZE; i < MAX_FUNCTIONS && at + 8 <= size; i++, at += 8) {
        int32_t function;
        memcpy(&function, data + at, sizeof function);
        for (uintptr_t offset = 0; offset < 200; offset = offset * 3 + 1)
            try_address(&tables, all.start + (uintptr_t)(intptr_t)function + offset);
    }
    return 0;
}
