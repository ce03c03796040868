#include "arch/pointers.h"

uint64_t arch_call_argument(const struct registers *registers, int index)
{
    return registers->value[index];
}

/* The guard itself is a hidden variable, but it is a copy of these. */
uint64_t arch_pointer_guard_at(uint64_t thread_pointer, uint64_t random_bytes)
{
    (void)thread_pointer;
    return random_bytes + 8;
}

uint64_t arch_unmangle(uint64_t word, uint64_t pointer_guard)
{
    return word ^ pointer_guard;
}
