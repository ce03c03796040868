/* Leaving without exit handlers. These may run in a vfork child. */
#include "agent/hooks/wrappers.h"
#include "agent/start/leaks_at_exit.h"
#include "agent/start/lifecycle.h"

#define QUICK_EXIT(name)                                                                           \
    void wrap_##name(int status)                                                                   \
    {                                                                                              \
        leaks_at_exit();                                                                           \
        lifecycle_note_exit(WIRE_EXITING);                                                         \
        REAL(name)(status);                                                                        \
        __builtin_unreachable();                                                                   \
    }

QUICK_EXIT(_exit)
QUICK_EXIT(_Exit)
