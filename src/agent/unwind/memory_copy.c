/* Signal-safe. */
#include "agent/unwind/memory_copy.h"

#include <string.h>
#include <sys/uio.h>

static _Atomic bool is_refused;

bool memory_copy_is_refused(void)
{
    return is_refused || kernel_forbidden[SYS_process_vm_readv];
}

static bool copy_in_place(void *out, uintptr_t address, size_t size)
{
    if (address + size < address)
        return false;
    for (uintptr_t page = address & -(uintptr_t)ARCH_SMALLEST_PAGE; page < address + size;
         page += ARCH_SMALLEST_PAGE)
        if (!kernel_can_read(page))
            return false;
    memcpy(out, (const void *)address, size);
    return true;
}

bool memory_copy(void *out, uintptr_t address, size_t size)
{
    if (!is_refused) {
        /* By the thread's id: the process's leads to no memory once the first thread has ended. */
        struct iovec to = {out, size}, from = {(void *)address, size};
        long copied = KERNEL(process_vm_readv, KERNEL(gettid), &to, 1, &from, 1, 0);
        if (copied >= 0 || copied == -EFAULT || copied == -ENOMEM)
            return copied == (long)size;
        is_refused = true;
    }
    return copy_in_place(out, address, size);
}

bool memory_copy_window(const struct memory *memory, uintptr_t start)
{
    return memory_copy(memory->window, start, memory->window_size);
}
