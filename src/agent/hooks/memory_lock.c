/* mlockall. The kernel refuses MCL_CURRENT if all that is mapped exceeds `ulimit -l`, which is
 * usually 8 MB, and the agent's tables alone do. The host's own mappings are then locked in turn.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/core/recording.h"
#include "agent/os/next.h"
#include "agent/unwind/cursor.h"

struct pass {
    struct span tables; /* These two are the agent's. */
    uintptr_t segment;
    bool locks;
    int flags;
    uint64_t size;
};

static void take_part(struct pass *pass, uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return;
    pass->size += end - start;
    /* As mlockall does, this passes over pages that cannot be brought in. */
    if (pass->locks)
        KERNEL(mlock2, start, end - start, pass->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
}

static void take_mapping(struct pass *pass, struct span mapping)
{
    if (mapping.start == pass->segment || (intptr_t)mapping.start < 0)
        return;
    /* The kernel may have joined the tables to a neighbour. */
    struct span tables = pass->tables;
    take_part(pass, mapping.start, mapping.end < tables.start ? mapping.end : tables.start);
    take_part(pass, mapping.start > tables.end ? mapping.start : tables.end, mapping.end);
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

EXPORT int mlockall(int flags)
{
    SHARED char __bss_start[], _end[];
    int saved_errno = errno, result = NEXT(mlockall)(flags);
    if (result == 0 || errno != ENOMEM || kernel_forbidden[SYS_mlock2])
        return result;

    const struct recording *recording = recording_now();
    uintptr_t page = ARCH_PAGE_SIZE;
    struct pass pass = {
        .tables = {((uintptr_t)__bss_start + page - 1) & -page, (uintptr_t)_end & -page},
        .segment = recording != NULL ? (uintptr_t)recording->segment.header : 0,
        .flags = flags};
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    if (!take_mappings(&pass) || pass.size > limit.rlim_cur ||
        ((flags & MCL_FUTURE) && NEXT(mlockall)(flags & ~MCL_CURRENT) != 0))
        return -1;
    pass.locks = true;
    if (!take_mappings(&pass))
        return -1;
    errno = saved_errno;
    return 0;
}
