/* pages.h: which of another process's pages are resident, and what they hold.
 *
 * It reads `pagemap`, for which the kernel holds the process's lock on its mappings for 32 MiB of
 * pages at most; `smaps` holds it for a whole mapping. No page is brought in, and no copy-on-write
 * page is copied. The process runs on, so what is read may be torn. One thread for each; not
 * signal-safe.
 */
#ifndef SONDE_INSPECT_RESIDENT_PAGES_H
#define SONDE_INSPECT_RESIDENT_PAGES_H

#include "base/map.h"
#include "base/proc.h"

/* Memory is read in pieces of this size, called pages here. The kernel's may hold several. */
enum { PAGE_BYTES = 4096, PAGE_WORDS = PAGE_BYTES / 8 };

struct page_run {
    uint64_t start, end;
    uint64_t before; /* The bytes in earlier runs. */
};

typedef VEC(struct page_run) page_runs;

struct process_pages {
    struct proc_map map;
    page_runs resident;
    page_runs counted;    /* Those of them that no earlier process of the same look has. */
    int64_t missed_bytes; /* What the kernel counts as resident beyond them. */
    int memory;           /* /proc/PID/mem, or -1 if that is refused. */
    int64_t work_left;    /* In pages read and regions listed. Reads fail once it is spent. */
    struct map shareable; /* By the hash of what backs 64 pages: a bit for each. */
    struct page_copies *copies;
};

/* `seen` holds the pages of earlier processes, or is NULL for a process alone. False with errno set
 * if the process may not be read or has ended. Close it in either case. */
bool pages_open(struct process_pages *pages, pid_t pid, const struct map *seen, int64_t work);

/* Adds those of its pages that others may have too. */
void pages_add_to_seen(const struct process_pages *pages, struct map *seen);

void pages_close(struct process_pages *pages);

/* The first run that ends above `address`, or NULL. */
const struct page_run *page_runs_from(const page_runs *runs, uint64_t address);

/* Loops over the runs that overlap a range. */
#define PAGE_RUNS_EACH(run, runs, from, to)                                                        \
    for (const struct page_run *(run) = page_runs_from(runs, from);                                \
         (run) != NULL && (run) < (runs)->items + (runs)->count && (run)->start < (to); (run)++)

/* How many bytes of the range lie in the runs. */
uint64_t page_runs_bytes(const page_runs *runs, uint64_t start, uint64_t end);

/* The words of the resident page that holds `address`, until the next read; or NULL. */
const uint64_t *pages_view(struct process_pages *pages, uint64_t address);

/* Copies a few bytes. False unless all are resident. */
bool pages_read(struct process_pages *pages, uint64_t address, void *out, size_t size);

/* The same within one page, and quicker for a page of which nothing else will be read. */
bool pages_read_once(struct process_pages *pages, uint64_t address, void *out, size_t size);

/* Has later reads see the memory as it is then. */
void pages_refresh(struct process_pages *pages);

/* Takes a part of `work_left` away, so that one allocator cannot spend it all, and returns it. */
static inline int64_t pages_hold_back(struct process_pages *pages)
{
    int64_t reserve = pages->work_left / 8;
    pages->work_left -= reserve;
    return reserve;
}

/* Whether a mapping is private memory without a file. */
bool pages_are_anonymous(const struct proc_mapping *mapping);

static inline uint64_t page_floor(uint64_t address)
{
    return address & -(uint64_t)PAGE_BYTES;
}

static inline uint64_t page_ceiling(uint64_t address)
{
    return page_floor(address + PAGE_BYTES - 1);
}

#endif
