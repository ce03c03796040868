/* The calls that map and unmap memory. An allocator makes them with its locks held, and before any
 * constructor has run. glibc's own calls do not come here. */
#include "agent/hooks/mmap.h"

#include "agent/core/signals.h"
#include "agent/hooks/wrappers.h"
#include "agent/samplers/mappings.h"

enum { REMAP_KEEPS_OLD = 4 }; /* MREMAP_DONTUNMAP */

static const struct span nothing;

static struct span pages_at(const void *start, size_t size)
{
    uintptr_t page = arch_page_size();
    return (struct span){(uintptr_t)start, (uintptr_t)start + ((size + page - 1) & -page)};
}

static void *note_map(void *start, size_t size)
{
    if (start != MAP_FAILED)
        mappings_record(0, nothing, pages_at(start, size));
    return start;
}

/* As with realloc, all of it is then the caller's. */
static void *note_remap(int64_t began_ns, struct span old, void *start, size_t size, int flags)
{
    if (start != MAP_FAILED)
        mappings_record(began_ns, flags & REMAP_KEEPS_OLD ? nothing : old, pages_at(start, size));
    return start;
}

/* The pages may be a signal stack that the host has not disabled. */
static int64_t begin_unmap(const void *start, size_t size)
{
    signals_note_unmap((uintptr_t)start, size);
    return mappings_begin();
}

static int note_unmap(int64_t began_ns, struct span old, int result)
{
    if (result == 0)
        mappings_record(began_ns, old, nothing);
    return result;
}

static void note_break(int64_t began_ns, uintptr_t old, uintptr_t new)
{
    if (new > old)
        mappings_record(began_ns, nothing, (struct span){old, new});
    else if (new < old)
        mappings_record(began_ns, (struct span){new, old}, nothing);
}

void *wrap_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    return note_map(REAL(mmap)(hint, size, protection, flags, fd, offset), size);
}

void *wrap_mmap64(void *hint, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return note_map(REAL(mmap64)(hint, size, protection, flags, fd, offset), size);
}

int wrap_munmap(void *start, size_t size)
{
    int64_t began_ns = begin_unmap(start, size);
    return note_unmap(began_ns, pages_at(start, size), REAL(munmap)(start, size));
}

void *wrap_mremap(void *old, size_t old_size, size_t size, int flags, void *place)
{
    int64_t began_ns = mappings_begin();
    return note_remap(began_ns, pages_at(old, old_size),
                      REAL(mremap)(old, old_size, size, flags, place), size, flags);
}

void *wrap_sbrk(intptr_t change)
{
    int64_t began_ns = change < 0 ? mappings_begin() : 0;
    void *old = REAL(sbrk)(change);
    if (old != MAP_FAILED)
        note_break(began_ns, (uintptr_t)old, (uintptr_t)old + (uintptr_t)change);
    return old;
}

int wrap_brk(void *end)
{
    int64_t began_ns = mappings_begin();
    void *old = REAL(sbrk)(0);
    int result = REAL(brk)(end);
    /* The kernel answers an address below the heap with the present break, which is no failure. */
    if (result == 0 && old != MAP_FAILED && REAL(sbrk)(0) == end)
        note_break(began_ns, (uintptr_t)old, (uintptr_t)end);
    return result;
}

long mmap_raw_call(long number, long a, long b, long c, long d, long e, long f)
{
    struct span old = pages_at((void *)a, (size_t)b);
    int64_t began_ns = number == SYS_munmap ? begin_unmap((void *)a, (size_t)b) : mappings_begin();
    long result = REAL(syscall)(number, a, b, c, d, e, f);
    if (number == SYS_munmap)
        return note_unmap(began_ns, old, (int)result);
    return (long)(number == SYS_mmap
                      ? note_map((void *)result, (size_t)b)
                      : note_remap(began_ns, old, (void *)result, (size_t)c, (int)d));
}
