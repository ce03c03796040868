/* Divides allocators' pages into live blocks and what is kept. The allocator's own structures give
 * the totals, and the sampled blocks say whose they are. */
#include <sys/param.h>
#include <unistd.h>

#include "collector/sources/memory/survey.h"

/* Sampled blocks of one kind. */
struct block_group {
    struct sample_table rows; /* A row's amount is the resident bytes that it stands for. */
    double bytes, rounding, variance;
};

struct heap_tally {
    struct survey *survey;
    int64_t live; /* By the allocators' account, and so with headers and rounding. */
    int64_t kept[MALLOC_COUNT][KEPT_COUNT];
    int64_t pinned[MALLOC_COUNT][KEPT_COUNT]; /* The part of `kept` that few blocks hold. */
    int64_t live_of[MALLOC_COUNT];
    struct block_group certain, sampled; /* In regions that were measured... */
    struct block_group unsorted;         /* ...and in others. */
    struct sample_table pins;            /* As the look's rows, with `size` for the kept_kind. */
};

struct region_split {
    int64_t live, kept, whole_pages; /* The last is a part of `kept`. */
    double share;                    /* Of its resident pages, those that count in this process. */
};

/* Allocators map and give back the kernel's pages, which may be larger than PAGE_BYTES. */
static uint64_t kernel_page_floor(uint64_t address)
{
    return address & -(uint64_t)getpagesize();
}

static uint64_t kernel_page_ceiling(uint64_t address)
{
    return kernel_page_floor(address + (uint64_t)getpagesize() - 1);
}

static struct region_split split(const struct process_pages *pages,
                                 const struct memory_region *region)
{
    int64_t counted = (int64_t)page_runs_bytes(&pages->counted, region->start, region->end);
    if (counted == 0)
        return (struct region_split){0};
    if (region->used == REGION_ALL_USED)
        return (struct region_split){counted, .share = 1};
    if (region->used == 0)
        return (struct region_split){.kept = counted,
                                     .whole_pages = (int64_t)page_runs_bytes(
                                         &pages->counted, kernel_page_ceiling(region->start),
                                         kernel_page_floor(region->end))};
    uint64_t resident = page_runs_bytes(&pages->resident, region->start, region->end);
    double share = (double)counted / (double)resident;
    int64_t live = (int64_t)((double)MIN(region->used, resident) * share);
    return (struct region_split){live, counted - live, .share = share};
}

/* What the region's few blocks keep from being given back: the rest of their slab, or in glibc's
 * heap the hole below them. */
static struct region_split pinned_by(const struct survey *survey,
                                     const struct memory_region *region, struct region_split own)
{
    struct region_split pinned = own;
    if (region->used == REGION_ALL_USED && region > survey->regions.items &&
        region[-1].end == region->start && region[-1].part == PART_ALLOCATOR &&
        region[-1].kept == KEPT_HOLES)
        pinned = split(&survey->pages, region - 1);
    return own.live > 0 && pinned.kept >= own.live && region->kept == KEPT_GAPS
               ? pinned
               : (struct region_split){0};
}

static void tally_region(struct heap_tally *tally, const struct memory_region *region)
{
    int64_t *kept = tally->kept[region->allocator];
    struct region_split own = split(&tally->survey->pages, region);
    if (region->kept == KEPT_UNSORTED) {
        kept[KEPT_UNSORTED] += own.live + own.kept;
        return;
    }
    tally->live += own.live;
    tally->live_of[region->allocator] += own.live;
    bool is_hole = region->kept == KEPT_HOLES;
    kept[region->kept] += is_hole ? own.whole_pages : own.kept;
    kept[KEPT_GAPS] += is_hole ? own.kept - own.whole_pages : 0;
    struct region_split pinned = pinned_by(tally->survey, region, own);
    tally->pinned[region->allocator][KEPT_HOLES] += pinned.whole_pages;
    tally->pinned[region->allocator][KEPT_GAPS] += pinned.kept - pinned.whole_pages;
}

/* What the allocator sets aside for a block of this size, as far as that shares its pages. */
static uint64_t rounded_size(const struct memory_region *region, uint64_t size)
{
    if (region->allocator == MALLOC_GLIBC)
        return MAX(roundup(size + 8, 16), 32);
    return MAX(region->block_size, size);
}

/* glibc gives a large block whole pages of its own, after a header. */
static bool has_own_pages(const struct memory_region *region, uint64_t start, uint64_t size)
{
    enum { HEADER_SIZE = 16 };
    return region->allocator == MALLOC_GLIBC && region->start == kernel_page_floor(start) &&
           region->start + HEADER_SIZE == start &&
           region->end == kernel_page_ceiling(start + size + 8);
}

static void tally_pins(struct heap_tally *tally, const struct memory_region *region,
                       struct sample_key key, double bytes, double rounded)
{
    struct region_split own = split(&tally->survey->pages, region);
    struct region_split pinned = pinned_by(tally->survey, region, own);
    key.reason = LOOK_REASON(PART_ALLOCATOR, region->allocator);
    for (int kind = KEPT_HOLES; pinned.kept > 0 && kind <= KEPT_GAPS; kind++) {
        double part =
            (double)(kind == KEPT_HOLES ? pinned.whole_pages : pinned.kept - pinned.whole_pages);
        key.size = kind;
        struct sample_sum sum = {bytes * part / (double)pinned.kept,
                                 part * rounded / (double)own.live};
        sample_table_add_row(&tally->pins, &(struct sample_row){key, .total = sum});
    }
}

static void add_to_group(struct block_group *group, struct sample_key key, double bytes,
                         double rounded)
{
    sample_table_add_row(&group->rows, &(struct sample_row){key, .total = {0, bytes}});
    group->bytes += bytes;
    group->rounding += rounded - bytes;
    group->variance += rounded * rounded;
}

static void tally_pooled(struct heap_tally *tally, const struct heap_block_copy *block,
                         struct sample_key key)
{
    bool is_unsorted = tally->kept[MALLOC_PYTHON][KEPT_UNSORTED] > tally->live_of[MALLOC_PYTHON];
    add_to_group(is_unsorted ? &tally->unsorted : &tally->sampled, key, block->bytes,
                 block->bytes * (double)roundup(block->size, 16) / (double)block->size);
}

static void tally_block(struct heap_tally *tally, const struct heap_block_copy *block,
                        struct sample_key key)
{
    const struct survey *survey = tally->survey;
    uint64_t start = survey_address(block);
    const struct memory_region *region = regions_from(&survey->regions, start);
    if (region == NULL || region->start > start || region->part != PART_ALLOCATOR ||
        block->size == 0)
        return;
    bool is_certain = block->bytes < 1.02 * (double)block->size;
    bool is_pooled = survey_is_pooled(survey, block);
    key.stack = block->stack;
    if (is_pooled && !is_certain) {
        tally_pooled(tally, block, key);
        return;
    }
    bool is_unsorted = region->kept == KEPT_UNSORTED;
    /* It has been freed since, or is a piece of another block. */
    if (!is_unsorted && (region->used == 0 || (block->key & WIRE_KEY_CUSTOM && !is_pooled)))
        return;
    double size = (double)block->size;
    double bytes = block->bytes / size *
                   (double)page_runs_bytes(&survey->pages.counted, start, start + block->size);
    struct block_group *group = is_unsorted  ? &tally->unsorted
                                : is_certain ? &tally->certain
                                             : &tally->sampled;
    double rounded = bytes * (double)rounded_size(region, block->size) / size;
    if (has_own_pages(region, start, block->size))
        rounded = block->bytes / size *
                  (double)page_runs_bytes(&survey->pages.counted, region->start, region->end);
    add_to_group(group, key, bytes, rounded);
    if (!is_unsorted)
        tally_pins(tally, region, key, bytes, rounded);
}

/* Counts the group's rows, scaled, within `room`. Returns the bytes counted. */
static int64_t count_group(struct survey *survey, struct block_group *group, double scale,
                           int64_t room)
{
    double sum = 0;
    int64_t counted = 0;
    VEC_EACH (row, &group->rows.rows) {
        sum += row->total.amount * scale;
        int64_t bytes = MIN(whole_number(round(sum)), room) - counted;
        survey_count(survey, row->key, bytes, 0);
        counted += bytes;
    }
    sample_table_clear(&group->rows);
    return counted;
}

/* The sampled rows are scaled to the measured total, unless chance cannot explain their shortfall:
 * blocks from before the agent came, for one, are in no sample. */
static void count_live(struct heap_tally *tally)
{
    struct survey *survey = tally->survey;
    enum { SMALLEST_BLOCK = 8 };
    int64_t left = tally->live;
    double rounding = 0;
    struct block_group *groups[] = {&tally->certain, &tally->sampled};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        struct block_group *group = groups[i];
        double estimate = group->bytes + group->rounding;
        double chance = group == &tally->sampled ? 4 * sqrt(group->variance) : 0;
        double scale =
            estimate > 0 && (double)left < estimate + chance ? (double)left / estimate : 1;
        left -= count_group(survey, group, scale, left);
        int64_t own_rounding = MIN(whole_number(group->rounding * scale), left);
        left -= own_rounding;
        rounding += (double)own_rounding;
    }
    if (left < SMALLEST_BLOCK) { /* Whole numbers have left it over. */
        rounding += (double)left;
        left = 0;
    }
    survey_count(survey,
                 survey_key(survey, PART_HEAP, MALLOC_OTHER,
                            survey->subject->agent == AGENT_FROM_START ? "blocks in no sample"
                            : survey->subject->agent == AGENT_CAME_LATE
                                ? "blocks from before the agent came"
                                : "blocks, whose stacks only the agent could tell"),
                 left, 0);
    int largest = MALLOC_OTHER;
    for (int id = 0; id < MALLOC_COUNT; id++)
        largest = tally->live_of[id] > tally->live_of[largest] ? id : largest;
    tally->kept[largest][KEPT_OVERHEAD] += whole_number(rounding);
}

/* Without the allocator's structures, its pages can be split only if every block had its chance to
 * be sampled. */
static void count_unsorted(struct heap_tally *tally)
{
    struct survey *survey = tally->survey;
    int64_t all = 0;
    for (int id = 0; id < MALLOC_COUNT; id++)
        all += tally->kept[id][KEPT_UNSORTED];
    double scale = tally->unsorted.bytes > (double)all ? (double)all / tally->unsorted.bytes : 1;
    int64_t left = all - count_group(survey, &tally->unsorted, scale, all);
    for (int id = 0; id < MALLOC_COUNT && all > 0; id++) {
        int64_t *kept = &tally->kept[id][KEPT_UNSORTED];
        int64_t own = (int64_t)((__int128)left * *kept / all);
        all -= *kept;
        left -= *kept = own;
        if (survey->subject->agent == AGENT_FROM_START && survey->subject->sees_heap &&
            (id != MALLOC_PYTHON || survey->has_pooled))
            continue;
        const char *reason =
            survey->pages.memory < 0
                ? "an allocator's pages, which may not be read without the right to ptrace"
                : "an allocator's pages, of which the live part is not known";
        survey_count(survey, survey_key(survey, PART_UNKNOWN, id, reason), own, 0);
        *kept = 0;
    }
}

/* One sampled block stands for many, so the rows are held to what was measured. */
static void count_kept(struct heap_tally *tally, enum malloc_id id, enum kept_kind kind)
{
    struct sample_key key = survey_key(tally->survey, PART_ALLOCATOR, id, kept_name(kind));
    double estimate = 0;
    VEC_EACH (row, &tally->pins.rows)
        estimate += row->key.reason == key.reason && row->key.size == kind ? row->total.amount : 0;
    double pinned = (double)tally->pinned[id][kind];
    double scale = estimate > pinned / 2 && estimate > 0 ? pinned / estimate : 1;
    int64_t left = tally->kept[id][kind];
    VEC_EACH (row, &tally->pins.rows) {
        if (row->key.reason != key.reason || row->key.size != kind)
            continue;
        struct sample_key own = key;
        own.stack = row->key.stack;
        int64_t bytes = MIN(whole_number(row->total.amount * scale), left);
        survey_count(tally->survey, own, bytes, whole_number(row->total.count * scale));
        left -= bytes;
    }
    survey_count(tally->survey, key, left, 0);
}

void survey_count_heap(struct survey *survey)
{
    struct heap_tally tally = {.survey = survey};
    VEC_EACH (region, &survey->regions)
        if (region->part == PART_ALLOCATOR)
            tally_region(&tally, region);
    struct sample_key key = survey_key(survey, PART_HEAP, MALLOC_OTHER, NULL);
    VEC_EACH (block, &survey->subject->blocks)
        tally_block(&tally, block, key);
    count_live(&tally);
    count_unsorted(&tally);
    for (int id = 0; id < MALLOC_COUNT; id++)
        for (int kind = 0; kind < KEPT_COUNT; kind++)
            if (tally.kept[id][kind] > 0)
                count_kept(&tally, id, kind);
    sample_table_clear(&tally.pins);
}
