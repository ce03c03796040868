/* munmap. The pages may be a signal stack that the host has not disabled. */
#include "agent/core/signals.h"
#include "agent/hooks/wrappers.h"

int wrap_munmap(void *start, size_t size)
{
    signals_note_unmap((uintptr_t)start, size);
    return REAL(munmap)(start, size);
}
