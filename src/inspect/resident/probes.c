/* Recognises anonymous memory that nobody has claimed by a page of it. */
#include <sys/param.h>

#include "arch/arch.h"
#include "inspect/allocators/glibc_heap.h"
#include "inspect/resident/regions.h"
#include "wire/own_memory.h"

enum {
    SHORT_RUN = 32 * PAGE_BYTES,
    SMALLEST_STACK = 16384,
    /* How far below the top page a thread's descriptor is looked for. */
    DESCRIPTOR_DEPTH = ARCH_STORAGE_IS_ABOVE_THREAD ? 4 * PAGE_BYTES : 0,
    USUAL_MAPPED_CHUNK = 128 << 10,
    MANY_PROBES = 32768,
    FEW_PROBES = 512,
};

struct prober {
    struct process_pages *pages;
    bool with_glibc;
    int probes_left;
    int64_t unfound_bytes; /* Of glibc's single blocks. */
    region_list found;
};

static bool points_to_itself(const uint64_t *words, uint64_t page)
{
    for (size_t i = 0; words != NULL && i < PAGE_WORDS; i++)
        if (words[i] == page + 8 * i)
            return true;
    return false;
}

/* The top of a stack of glibc's holds the thread's descriptor. That points to itself, and has the
 * stack's address and size side by side. Under thread-local storage, it may start on the page
 * before. Returns the stack, or an empty region. */
static struct memory_region stack_around(struct process_pages *pages, const uint64_t *words,
                                         uint64_t page)
{
    struct memory_region stack = {0};
    for (size_t i = 0; i + 1 < PAGE_WORDS; i++) {
        uint64_t end = words[i] + words[i + 1];
        if (end - (page + PAGE_BYTES) <= DESCRIPTOR_DEPTH && (words[i] | end) % PAGE_BYTES == 0 &&
            words[i + 1] >= SMALLEST_STACK && words[i + 1] < words[i])
            stack = (struct memory_region){words[i], end, .part = PART_STACKS};
    }
    uint64_t before = page - PAGE_BYTES;
    return stack.end != 0 && (points_to_itself(words, page) ||
                              (ARCH_STORAGE_IS_ABOVE_THREAD &&
                               points_to_itself(pages_view(pages, before), before)))
               ? stack
               : (struct memory_region){0};
}

/* It goes on for longer while blocks that glibc has counted are missing. */
static bool may_probe(const struct prober *prober)
{
    return prober->probes_left > (prober->unfound_bytes > 0 ? -MANY_PROBES : 0);
}

/* What the page shows itself to be part of, or an empty region. */
static struct memory_region probe(struct prober *prober, const struct memory_region *rest,
                                  uint64_t page, uint64_t smallest_chunk)
{
    const uint64_t *words = may_probe(prober) ? pages_view(prober->pages, page) : NULL;
    struct memory_region found = {0};
    prober->probes_left -= words != NULL;
    if (words == NULL)
        return found;
    struct wire_own_mark mark = {words[0], words[1], words[2]};
    uint64_t chunk = prober->with_glibc ? glibc_mapped_size(words) : 0;
    if (mark.magic == WIRE_OWN_MAGIC && mark.start <= page && page < mark.end)
        found = (struct memory_region){mark.start, mark.end, .part = PART_SONDE};
    else if (chunk >= smallest_chunk && chunk <= rest->end - page)
        found = (struct memory_region){page, page + chunk, .used = REGION_ALL_USED,
                                       .part = PART_ALLOCATOR, .allocator = MALLOC_GLIBC};
    else
        found = stack_around(prober->pages, words, page);
    prober->unfound_bytes -= found.part == PART_ALLOCATOR ? (int64_t)chunk : 0;
    if (found.end != 0)
        VEC_PUSH(&prober->found, found);
    return found;
}

/* A block begins with its header and a stack ends with its descriptor, so work inward from both
 * ends of each run of pages. `*reached` is the end of the last block. */
static void probe_edges(struct prober *prober, const struct memory_region *rest, uint64_t start,
                        uint64_t end, uint64_t *reached)
{
    start = MAX(start, *reached);
    while (start < end) {
        struct memory_region found = probe(prober, rest, start, PAGE_BYTES);
        if (found.end == 0)
            break;
        start = *reached = found.end;
    }
    for (uint64_t top = end; end > start + PAGE_BYTES;) {
        struct memory_region found = probe(prober, rest, end - PAGE_BYTES, USUAL_MAPPED_CHUNK);
        *reached = MAX(*reached, found.end);
        if (found.end == 0 && end - start > SHORT_RUN && end + DESCRIPTOR_DEPTH <= top)
            break;
        end = found.end != 0 ? top = found.start : end - PAGE_BYTES;
    }
}

static void probe_inside(struct prober *prober, const struct memory_region *rest, uint64_t start,
                         uint64_t end, uint64_t *reached)
{
    for (uint64_t page = MAX(start, *reached);
         prober->pages->memory >= 0 && page < end && may_probe(prober);) {
        uint64_t found_end = probe(prober, rest, page, USUAL_MAPPED_CHUNK).end;
        page = *reached = MAX(found_end, page + PAGE_BYTES);
    }
}

static void probe_blocks(struct prober *prober, const region_list *all,
                         struct single_blocks singles)
{
    for (size_t i = 0; i < singles.count && singles.may_exist; i++) {
        uint64_t page = page_floor(singles.addresses[i] - GLIBC_CHUNK_HEADER);
        const struct memory_region *rest = regions_from(all, page);
        if (rest != NULL && rest->start <= page)
            probe(prober, rest, page, PAGE_BYTES);
    }
}

void regions_probe(region_list *regions, struct process_pages *pages, struct single_blocks singles)
{
    enum { AT_BLOCKS, AT_EDGES, INSIDE };
    struct prober prober = {pages, singles.may_exist, .unfound_bytes = (int64_t)singles.bytes};
    for (int pass = AT_BLOCKS; pass <= INSIDE; pass++) {
        region_list all = {0};
        regions_list_rest(regions, pages, &all);
        prober.probes_left = pass == INSIDE ? FEW_PROBES : MANY_PROBES;
        if (pass == AT_BLOCKS)
            probe_blocks(&prober, &all, singles);
        uint64_t reached = 0;
        for (size_t i = 0; i < all.count && pass != AT_BLOCKS; i++) {
            const struct memory_region *rest = &all.items[i];
            PAGE_RUNS_EACH(run, &pages->resident, rest->start, rest->end)
            (pass == AT_EDGES ? probe_edges : probe_inside)(
                &prober, rest, page_ceiling(MAX(run->start, rest->start)),
                page_floor(MIN(run->end, rest->end)), &reached);
        }
        VEC_FREE(&all);
        regions_underlay(regions, &prober.found);
    }
}
