/* longjmp. A signal handler may leave a lock wait by it, and the thread must then stop counting
 * as a waiter. It may leave the taking of a stack too. */
#include "agent/core/stacks.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/libc.h"
#include "agent/samplers/contention.h"
#include "arch/stack_effect.h"

static uintptr_t jump_sp(const uintptr_t *target)
{
    return libc_is_musl() ? target[ARCH_MUSL_JUMP_SP] : arch_jump_sp(target);
}

#define JUMP(name)                                                                                 \
    void wrap_##name(void *target, int value)                                                      \
    {                                                                                              \
        jump_function *real = REAL_AS(jump_function, name);                                        \
        contention_leave();                                                                        \
        if (UNLIKELY(this_thread.is_unwinding))                                                    \
            stack_note_jump(jump_sp(target));                                                      \
        real(target, value);                                                                       \
    }

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
