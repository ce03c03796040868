#include "arch/pointers.h"

uint64_t arch_call_argument(const struct registers *registers, int index)
{
    return registers->value[index];
}

uint64_t arch_unmangle(uint64_t word, uint64_t pointer_guard)
{
    return word ^ pointer_guard;
}
