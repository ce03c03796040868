/* Signal-safe. */
#include "agent/os/dispatch.h"

#include "agent/os/kernel.h"
#include "agent/os/kernel_clock.h"

enum { MODE_OFF, MODE_OUTSIDE_RANGE, MODE_INSIDE_RANGE };
enum { SELECTOR_ALLOW };

bool kernel_may_dispatch;
static __thread struct dispatch own;

struct dispatch dispatch_set(struct dispatch dispatch)
{
    struct dispatch earlier = own;
    own = dispatch;
    if (dispatch.mode != MODE_OFF) {
        kernel_may_dispatch = true;
        kernel_fast_clock = NULL; /* On some machines the vDSO makes the call itself. */
    }
    return earlier;
}

bool dispatch_covers(uintptr_t code)
{
    bool is_inside = code - own.start < own.size;
    return own.mode != MODE_OFF && is_inside == (own.mode == MODE_INSIDE_RANGE);
}

long kernel_call_past_dispatch(long number, long a, long b, long c, long d, long e, long f)
{
    if (!dispatch_covers((uintptr_t)kernel_call_past_dispatch))
        return arch_syscall(number, a, b, c, d, e, f);
    if (own.selector == NULL)
        return -EPERM;
    char selected = *own.selector;
    *own.selector = SELECTOR_ALLOW;
    long result = arch_syscall(number, a, b, c, d, e, f);
    *own.selector = selected;
    return result;
}
