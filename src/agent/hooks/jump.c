/* longjmp. A signal handler may leave a lock wait by it, and the thread must then stop counting
 * as a waiter. It may leave the taking of a stack too. */
#include "agent/core/stacks.h"
#include "agent/os/real_function.h"
#include "agent/samplers/contention.h"

/* Not declared as never returning, which would keep the call from being a jump. */
typedef void jump_function(void *target, int value);

#define JUMP(id, name)                                                                             \
    EXPORT jump_function id __asm__(name);                                                         \
    void id(void *target, int value)                                                               \
    {                                                                                              \
        static HOT_DATA jump_function *_Atomic next;                                               \
        if (UNLIKELY(next == NULL))                                                                \
            next = (jump_function *)real_function_find(name);                                      \
        contention_leave();                                                                        \
        if (UNLIKELY(this_thread.is_unwinding))                                                    \
            stack_note_jump(arch_jump_sp(target));                                                 \
        next(target, value);                                                                       \
    }

JUMP(wrapped_longjmp, "longjmp")
JUMP(wrapped_bsd_longjmp, "_longjmp")
JUMP(wrapped_siglongjmp, "siglongjmp")
JUMP(wrapped_checked_longjmp, "__longjmp_chk")
