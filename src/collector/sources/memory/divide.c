/* Joins what is seen from outside with what the agent has recorded. Where two accounts of an
 * address differ, the surer one is laid down first. */
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "collector/sources/memory/survey.h"

enum { LARGE_BLOCK = 32 << 10 };

/* What is known of a place that calls mmap. The low byte is the allocator, if it is measured. */
enum { SITE_ALLOCATOR = 0xff, SITE_HOLDS_BLOCKS = 1 << 8 };

enum site_match { BY_CALLER, BY_SIZE, BY_STACK };

struct division {
    struct survey *survey;
    struct map callers; /* By stack: the frame that called mmap. */
};

static uint64_t caller_of(struct division *division, uint32_t stack)
{
    struct map_entry *known = map_insert(&division->callers, stack);
    if (known->value == 0) {
        uint64_t frames[DICTIONARY_MAX_FRAMES];
        dictionary_stack(division->survey->context->dictionary, stack, frames);
        known->value = frames[0];
    }
    return known->value;
}

/* An allocator maps all of its memory from one place. A program's own pool may share that place
 * with anything else, so there the size or the whole stack must agree too. Without a stack, a
 * mapping is a site of its own. */
static uint64_t site_of(struct division *division, const struct mapped_range *range,
                        enum site_match match)
{
    uint64_t caller = caller_of(division, range->stack);
    if (WIRE_FRAME_OBJECT(caller) == DICTIONARY_MARKS)
        return hash_mix(0, range->time_ns);
    uint64_t more = match == BY_SIZE    ? range->end - range->start
                    : match == BY_STACK ? range->stack
                                        : 0;
    return hash_mix(hash_mix(hash_mix(1, match), caller), more);
}

static enum malloc_id named_allocator(const char *path)
{
    for (int id = MALLOC_JEMALLOC; id < MALLOC_COUNT; id++)
        if (strstr(basename(path), malloc_spec(id).name) != NULL)
            return id;
    return MALLOC_OTHER;
}

/* The allocator whose library made the call, if any. */
static enum malloc_id calling_allocator(struct division *division, const struct mapped_range *range)
{
    const struct symbol_module *module =
        dictionary_module(division->survey->context->dictionary,
                          WIRE_FRAME_OBJECT(caller_of(division, range->stack)))
            .symbols;
    bool is_library = module != NULL && strncmp(basename(module->path), "lib", 3) == 0;
    return is_library ? named_allocator(module->path) : MALLOC_OTHER;
}

static int compare_with_range(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct mapped_range *range = item;
    return address < range->start ? -1 : address >= range->end;
}

static void learn_sites(struct division *division)
{
    const struct survey *survey = division->survey;
    const mapped_ranges *ranges = &survey->subject->mappings;
    struct map *sites = survey->context->allocator_sites;
    if (ranges->count == 0)
        return;
    VEC_EACH (block, &survey->subject->blocks) {
        const struct mapped_range *range =
            bsearch(&(uint64_t){survey_address(block)}, ranges->items, ranges->count, sizeof *range,
                    compare_with_range);
        for (int match = block->key & WIRE_KEY_CUSTOM ? BY_SIZE : BY_CALLER;
             range != NULL && match <= BY_STACK; match++)
            map_insert(sites, site_of(division, range, match))->value |= SITE_HOLDS_BLOCKS;
    }
    VEC_EACH (range, ranges) {
        const struct memory_region *region = regions_from(&survey->regions, range->start);
        while (region != NULL && region->start < range->end && region->kept == KEPT_OVERHEAD)
            region = regions_from(&survey->regions, region->end);
        if (region == NULL || region->start >= range->end)
            continue;
        struct map_entry *site = map_insert(sites, site_of(division, range, BY_CALLER));
        site->value = (site->value & SITE_HOLDS_BLOCKS) | region->allocator;
    }
}

/* Until the heap profiles have some of Python's objects, its arenas stay in `mmap`. */
static void learn_arenas(struct division *division)
{
    struct survey *survey = division->survey;
    struct map *sites = survey->context->allocator_sites;
    uint64_t wanted = MALLOC_PYTHON | (survey->has_pooled ? SITE_HOLDS_BLOCKS : 0);
    VEC_EACH (range, &survey->subject->mappings) {
        uint64_t site = site_of(division, range, BY_SIZE);
        if ((map_value(sites, site) & wanted) != wanted &&
            regions_is_pymalloc_arena(&survey->pages, range->start, range->end))
            map_insert(sites, site)->value |= wanted;
    }
}

static void count_mapping(struct survey *survey, const struct mapped_range *range, uint64_t start,
                          uint64_t end)
{
    struct sample_row row = {.key = {range->stack, range->labels, range->thread,
                                     survey->subject->name, .pid = survey->subject->pid}};
    /* A fork's copy is the same mapping. */
    struct map_entry alone = {0};
    struct map_entry *owner =
        survey->context->has_several
            ? map_insert(&survey->context->seen_mappings, hash_mix(range->time_ns, start))
            : &alone;
    owner->value = owner->value != 0 ? owner->value : row.key.pid;
    bool is_first = owner->value == row.key.pid;
    row.total.count = is_first ? (double)(end - start) : 0;
    row.total.amount = (double)page_runs_bytes(&survey->pages.counted, start, end);
    sample_table_add_row(&survey->mappings, &row);
}

/* The part of a recorded range that lies in one of the kernel's mappings. */
static struct memory_region take_piece(struct division *division, const struct mapped_range *range,
                                       const struct proc_mapping *mapping, bool is_measured)
{
    struct survey *survey = division->survey;
    const struct map *sites = survey->context->allocator_sites;
    uint64_t site = 0;
    for (int match = BY_CALLER; match <= BY_STACK; match++)
        site |= map_value(sites, site_of(division, range, match));
    enum malloc_id library = calling_allocator(division, range);
    struct memory_region piece = {MAX(range->start, mapping->start),
                                  .end = MIN(range->end, mapping->end)};
    /* An allocator whose blocks no heap profile has is known only by its mappings. */
    if (!(site & SITE_HOLDS_BLOCKS) && (library == MALLOC_OTHER || !survey->subject->sees_heap))
        count_mapping(survey, range, piece.start, piece.end);
    if (site == 0 && library == MALLOC_OTHER) {
        piece.part = pages_are_anonymous(mapping) ? PART_MMAP : regions_part_of(mapping);
        piece.index = range - survey->subject->mappings.items;
        piece.is_recorded = true;
        return piece;
    }
    piece.part = PART_ALLOCATOR;
    piece.allocator = site & SITE_ALLOCATOR ? site & SITE_ALLOCATOR : library;
    is_measured &= site & SITE_ALLOCATOR && piece.allocator != MALLOC_PYTHON;
    piece.kept = !is_measured                         ? KEPT_UNSORTED
                 : piece.allocator == MALLOC_MIMALLOC ? KEPT_FREE
                                                      : KEPT_OVERHEAD;
    return piece;
}

static void add_recorded(struct survey *survey, bool is_measured)
{
    struct division division = {.survey = survey};
    learn_sites(&division);
    if (survey->has_python)
        learn_arenas(&division);
    region_list found = {0};
    const struct proc_map *map = &survey->pages.map;
    size_t first = 0;
    VEC_EACH (range, &survey->subject->mappings) {
        while (first < map->mappings.count && map->mappings.items[first].end <= range->start)
            first++;
        for (size_t i = first; i < map->mappings.count && map->mappings.items[i].start < range->end;
             i++)
            VEC_PUSH(&found, take_piece(&division, range, &map->mappings.items[i], is_measured));
    }
    regions_underlay(&survey->regions, &found);
    map_free(&division.callers);
}

static void probe_rest(struct survey *survey, struct single_blocks singles)
{
    VEC(uint64_t) large = {0};
    VEC_EACH (block, &survey->subject->blocks)
        if (block->size >= LARGE_BLOCK)
            VEC_PUSH(&large, survey_address(block));
    singles.addresses = large.items;
    singles.count = large.count;
    regions_probe(&survey->regions, &survey->pages, singles);
    VEC_FREE(&large);
}

/* What is left is an allocator's if it holds a block, or lies under the break. */
static void add_rest(struct survey *survey, bool has_tree)
{
    region_list all = {0};
    regions_list_rest(&survey->regions, &survey->pages, &all);
    enum malloc_id allocator = MALLOC_OTHER;
    VEC_EACH (mapping, &survey->pages.map.mappings)
        if (allocator == MALLOC_OTHER && mapping->is_executable && strstr(mapping->path, ".so"))
            allocator = named_allocator(mapping->path);
    struct memory_region owned = {
        .part = PART_ALLOCATOR, .allocator = allocator, .kept = KEPT_UNSORTED};
    VEC_EACH (block, &survey->subject->blocks) {
        const struct memory_region *rest = regions_from(&all, survey_address(block));
        if (rest == NULL || rest->start > survey_address(block) || block->key & WIRE_KEY_CUSTOM)
            continue;
        owned.start = rest->start;
        owned.end = rest->end;
        all.items[rest - all.items] = owned;
    }
    VEC_EACH (rest, &all) {
        if (strcmp(proc_map_find(&survey->pages.map, rest->start)->path, "[heap]") != 0)
            continue;
        /* Of the allocators that are measured, only tcmalloc takes its tables from there. */
        *rest = (struct memory_region){rest->start, rest->end, .part = PART_ALLOCATOR,
                                       .allocator = has_tree ? MALLOC_TCMALLOC : allocator,
                                       .kept = has_tree ? KEPT_OVERHEAD : KEPT_UNSORTED};
    }
    regions_underlay(&survey->regions, &all);
}

void survey_divide(struct survey *survey)
{
    region_list *regions = &survey->regions;
    struct process_pages *pages = &survey->pages;
    survey->has_python = regions_have_python(pages);
    VEC_EACH (block, &survey->subject->blocks)
        survey->has_pooled |= survey_is_pooled(survey, block);
    bool has_tree = regions_find_in_page_trees(regions, pages);
    bool has_mimalloc = regions_find_mimalloc(regions, pages);
    add_recorded(survey, has_tree || has_mimalloc);
    regions_find_named(regions, pages);
    probe_rest(survey, regions_find_glibc(regions, pages));
    regions_guess_globals(regions, pages);
    add_rest(survey, has_tree);
    /* Where samples give an estimate, only a small heap is worth the reads. */
    bool has_estimate = survey->subject->agent == AGENT_FROM_START && survey->has_pooled;
    if (survey->has_python)
        regions_split_pymalloc(regions, pages,
                               (uint64_t)survey->context->work * (has_estimate ? 32 : 1024));
}
