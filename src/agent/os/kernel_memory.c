/* Signal-safe. */
#include "agent/os/kernel_memory.h"

#include <string.h>
#include <sys/mman.h>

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
    long page = map_pages(arch_page_size());
    if (page < 0)
        return page;
    KERNEL(munlock, page, arch_page_size());
    long address = KERNEL(mremap, page, arch_page_size(), size, MREMAP_MAYMOVE);
    if (address < 0)
        KERNEL(munmap, page, arch_page_size());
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
    uintptr_t start = (uintptr_t)__bss_start & -arch_page_size();
    KERNEL(madvise, start, (uintptr_t)_end - start, MADV_NOHUGEPAGE);
}

void kernel_zero(void *start, size_t size)
{
    size_t head = -(uintptr_t)start % arch_page_size();
    size_t pages = size > head ? (size - head) & -arch_page_size() : 0;
    if (pages == 0 || KERNEL(madvise, (char *)start + head, pages, MADV_DONTNEED) != 0)
        head = pages = 0;
    memset(start, 0, head);
    memset((char *)start + head + pages, 0, size - head - pages);
}

void kernel_wipe_on_fork(void *pages, size_t size)
{
    KERNEL(madvise, pages, size, MADV_WIPEONFORK);
}
