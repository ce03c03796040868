/* Signal-safe. */
#include "agent/os/kernel.h"

#include <fcntl.h>
#include <sys/mman.h>

bool kernel_forbidden[KERNEL_CALL_COUNT];
int (*kernel_fast_clock)(clockid_t, struct timespec *);
bool kernel_locks_mappings;

static long map_pages(size_t size)
{
    /* MAP_STACK and the advice both keep huge pages away, which would make it all resident. */
    return KERNEL(mmap, 0, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
}

/* Only the first page is ever locked: a mapping that was unlocked stays so as it grows. */
static long map_unlocked(size_t size)
{
    long page = map_pages(ARCH_PAGE_SIZE);
    if (page < 0)
        return page;
    KERNEL(munlock, page, ARCH_PAGE_SIZE);
    long address = KERNEL(mremap, page, ARCH_PAGE_SIZE, size, MREMAP_MAYMOVE);
    if (address < 0)
        KERNEL(munmap, page, ARCH_PAGE_SIZE);
    return address;
}

void *kernel_map(size_t size)
{
    long address = kernel_locks_mappings ? map_unlocked(size) : map_pages(size);
    if (address < 0)
        return NULL;
    KERNEL(madvise, address, size, MADV_NOHUGEPAGE);
    return (void *)address;
}

void kernel_keep_tables_sparse(void)
{
    HIDDEN_EXTERN char __bss_start[], _end[];
    uintptr_t start = (uintptr_t)__bss_start & -(uintptr_t)ARCH_PAGE_SIZE;
    KERNEL(madvise, start, (uintptr_t)_end - start, MADV_NOHUGEPAGE);
}

void kernel_wipe_on_fork(void *pages, size_t size)
{
    KERNEL(madvise, pages, size, MADV_WIPEONFORK);
}

NO_THREAD_STORAGE bool kernel_can_read(uintptr_t address)
{
    /* The kernel reads the mask before it refuses the operation. Unlike mincore and msync, this
     * fails on a guard page. */
    return address >= ARCH_PAGE_SIZE && KERNEL(rt_sigprocmask, ~0, address, 0, 8) == -EINVAL;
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

int64_t kernel_clock(clockid_t clock)
{
    struct timespec now = {0};
    KERNEL(clock_gettime, clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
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
