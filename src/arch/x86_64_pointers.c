#include "arch/pointers.h"

uint64_t arch_call_argument(const struct registers *registers, int index)
{
    static const uint8_t numbers[] = {5, 4, 1, 10, 8, 9};
    return registers->value[numbers[index]];
}

uint64_t arch_pointer_guard_at(uint64_t thread_pointer, uint64_t random_bytes)
{
    (void)random_bytes;
    return thread_pointer + 48;
}

uint64_t arch_unmangle(uint64_t word, uint64_t pointer_guard)
{
    return (word >> 17 | word << 47) ^ pointer_guard;
}
