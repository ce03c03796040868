/* pkey_mprotect. The kernel starts a handler with rights to the default key only, and then writes
 * to the thread's restartable-sequence area. If that is under another key, it kills the process. So
 * a thread whose descriptor may be under a key is not sampled. */
#include "agent/hooks/protection_keys.h"

#include "agent/core/timer.h"
#include "agent/hooks/wrappers.h"

/* Around all the memory that was ever given a key. */
static _Atomic uintptr_t keyed_start = UINTPTR_MAX, keyed_end;

void protection_keys_check_stack(struct span stack)
{
    if (UNLIKELY(stack.start < keyed_end && keyed_start < stack.end))
        timer_forbid(WIRE_STORAGE_UNDER_KEY);
}

void protection_keys_note(uintptr_t start, size_t size, int key)
{
    if (key <= 0)
        return;
    uintptr_t end = start + size, seen = keyed_start;
    while (start < seen && !atomic_compare_exchange_weak(&keyed_start, &seen, start))
        continue;
    seen = keyed_end;
    while (end > seen && !atomic_compare_exchange_weak(&keyed_end, &seen, end))
        continue;
    if (span_holds((struct span){start, end}, arch_thread_pointer(), 0))
        timer_forbid(WIRE_STORAGE_UNDER_KEY);
}

int wrap_pkey_mprotect(void *start, size_t size, int protection, int key)
{
    protection_keys_note((uintptr_t)start, size, key);
    return REAL(pkey_mprotect)(start, size, protection, key);
}
