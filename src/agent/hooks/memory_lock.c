/* mlockall. All that is locked counts against `ulimit -l`, which is usually 8 MB, and the agent's
 * memory alone exceeds that. So it is left unlocked. Where the kernel refuses MCL_CURRENT because
 * of it, the host's own mappings are locked in turn.
 */
#include <sys/resource.h>

#include "agent/core/thread_scratch.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/kernel_memory.h"
#include "unwind/span.h"

struct pass {
    bool locks;
    int flags;
    uint64_t size;
};

static struct span lower(struct span one, struct span other, uintptr_t address)
{
    return other.end > address && (one.end == 0 || other.start < one.start) ? other : one;
}

/* The lowest of the agent's large spans of memory that ends above `address`, or an empty one. */
static struct span own_memory_above(uintptr_t address)
{
    HIDDEN_EXTERN char __bss_start[], _end[];
    uintptr_t page = arch_page_size();
    struct span tables = {((uintptr_t)__bss_start + page - 1) & -page, (uintptr_t)_end & -page};
    struct span lowest = lower(scratch_above(address), tables, address);
    const struct recording *recording = recording_now();
    if (recording == NULL)
        return lowest;
    uintptr_t start = (uintptr_t)recording->segment.header;
    uintptr_t end = (start + wire_segment_size(recording->layout) + page - 1) & -page;
    return lower(lowest, (struct span){start, end}, address);
}

static void unlock_own_memory(void)
{
    for (struct span own = own_memory_above(0); own.end != 0; own = own_memory_above(own.end))
        KERNEL(munlock, own.start, own.end - own.start);
}

static void take_part(struct pass *pass, uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return;
    pass->size += end - start;
    /* As mlockall does, this passes over pages that cannot be brought in. */
    if (pass->locks)
        KERNEL(mlock2, start, end - start, pass->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
}

/* The kernel may have joined the agent's memory to a neighbour. */
static void take_mapping(struct pass *pass, struct span mapping)
{
    while ((intptr_t)mapping.start >= 0 && mapping.start < mapping.end) {
        struct span own = own_memory_above(mapping.start);
        if (own.end == 0 || own.start >= mapping.end)
            own = (struct span){mapping.end, mapping.end};
        take_part(pass, mapping.start, own.start);
        mapping.start = own.end;
    }
}

/* Each line starts "START-END ", in hexadecimal. */
static bool take_mappings(struct pass *pass)
{
    long fd = KERNEL(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), size;
    if (fd < 0)
        return false;
    char text[512] = {0};
    uintptr_t bounds[2] = {0};
    int field = 0;
    while ((size = KERNEL(read, fd, text, sizeof text)) > 0) {
        for (const char *c = text; c < text + size; c++) {
            if (*c == '\n') {
                take_mapping(pass, (struct span){bounds[0], bounds[1]});
                bounds[0] = bounds[1] = 0;
                field = 0;
            } else if (*c == '-' || *c == ' ') {
                field++;
            } else if (field < 2) {
                bounds[field] =
                    bounds[field] * 16 + (uintptr_t)(*c <= '9' ? *c - '0' : *c - 'a' + 10);
            }
        }
    }
    KERNEL(close, fd);
    return size == 0;
}

static bool lock_in_turn(int flags)
{
    struct pass pass = {.flags = flags};
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    if (kernel_forbidden[SYS_mlock2] || !take_mappings(&pass) || pass.size > limit.rlim_cur ||
        ((flags & MCL_FUTURE) && REAL(mlockall)(flags & ~MCL_CURRENT) != 0))
        return false;
    pass.locks = true;
    return take_mappings(&pass);
}

int wrap_mlockall(int flags)
{
    int saved_errno = errno;
    if (REAL(mlockall)(flags) == 0)
        unlock_own_memory();
    else if (errno != ENOMEM || !lock_in_turn(flags))
        return -1;
    kernel_locks_mappings |= flags & MCL_FUTURE;
    errno = saved_errno;
    return 0;
}
