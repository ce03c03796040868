/* Signal-safe. */
#include "agent/os/kernel.h"

#include <fcntl.h>

bool kernel_forbidden[KERNEL_CALL_COUNT];

NO_THREAD_STORAGE bool kernel_can_read(uintptr_t address)
{
    /* The kernel reads the mask before it refuses the operation. Unlike mincore and msync, this
     * fails on a guard page. */
    return address >= ARCH_SMALLEST_PAGE && KERNEL(rt_sigprocmask, ~0, address, 0, 8) == -EINVAL;
}

static long own_pid;

void kernel_note_pid(void)
{
    own_pid = KERNEL(getpid);
}

bool kernel_in_vfork_child(void)
{
    long pid = KERNEL(getpid);
    return pid > 0 && own_pid > 0 && pid != own_pid;
}

uint64_t kernel_mask(int how, uint64_t mask)
{
    uint64_t previous = 0;
    KERNEL(rt_sigprocmask, how, &mask, &previous, sizeof mask);
    return previous;
}

size_t kernel_read_file(const char *path, char *text, size_t size)
{
    long length = 0;
    long fd = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = KERNEL(read, fd, text, size - 1);
        KERNEL(close, fd);
    }
    length = length < 0 ? 0 : length;
    text[length] = '\0';
    return (size_t)length;
}
