/* The heap and growth text of gperftools and Go, and jemalloc's dialect of it. */
#include "profile/formats/legacy/parser.h"

#include "profile/unsample.h"

#define HEADING "heap profile:"

/* "OBJECTS: BYTES [OBJECTS: BYTES]" */
struct amounts {
    struct heap_amount live, allocated;
};

struct heap_reader {
    struct legacy_parser parser;
    int64_t rate;
    bool has_allocated;
    int64_t live_objects; /* In the records so far, as written. */
    bool has_open_stack;  /* jemalloc: a stack is waiting for its amounts. */
    double carried[4];    /* jemalloc: fractions that the next record takes over. */
};

static bool scan_amount(const char **at, struct heap_amount *amount)
{
    return scan_integer(at, &amount->objects) && scan_text(at, ":") &&
           scan_integer(at, &amount->bytes);
}

static bool scan_amounts(const char **at, struct amounts *amounts)
{
    return scan_amount(at, &amounts->live) && scan_text(at, "[") &&
           scan_amount(at, &amounts->allocated) && scan_text(at, "]");
}

static void add_types(struct heap_reader *heap, const char *objects, const char *space)
{
    struct profile *profile = heap->parser.profile;
    legacy_set_period(&heap->parser, "space", "bytes", heap->rate);
    if (heap->has_allocated) {
        profile_add_sample_type(profile, "alloc_objects", "count");
        profile_add_sample_type(profile, "alloc_space", "bytes");
    }
    profile_add_sample_type(profile, heap->has_allocated ? "inuse_objects" : objects, "count");
    profile_add_sample_type(profile, heap->has_allocated ? "inuse_space" : space, "bytes");
}

/* `values` has the allocated amounts first, whether the profile has those types or not. */
static void add_sample(struct heap_reader *heap, struct amounts sampled, const int64_t values[4])
{
    struct heap_amount sized =
        sampled.live.objects == 0 && heap->has_allocated ? sampled.allocated : sampled.live;
    legacy_add_sample(&heap->parser, heap->has_allocated ? values : values + 2,
                      sized.objects == 0 ? 0 : sized.bytes / sized.objects);
}

static bool is_possible(struct heap_amount amount)
{
    return amount.objects != 0 || amount.bytes == 0;
}

static struct heap_amount estimate(struct heap_amount sampled, int64_t rate)
{
    return rate > 1 ? unsample_heap(sampled, rate) : sampled;
}

static bool read_record(void *context, char *line)
{
    struct heap_reader *heap = context;
    const char *at = line;
    struct amounts sampled;
    if (!scan_amounts(&at, &sampled) || !is_possible(sampled.live) ||
        (heap->has_allocated && !is_possible(sampled.allocated)) ||
        !legacy_scan_stack(&heap->parser, at, -1))
        return false;
    struct heap_amount live = estimate(sampled.live, heap->rate);
    struct heap_amount allocated = estimate(sampled.allocated, heap->rate);
    add_sample(heap, sampled,
               (int64_t[]){allocated.objects, allocated.bytes, live.objects, live.bytes});
    heap->live_objects = profile_value_sum(heap->live_objects, sampled.live.objects);
    return true;
}

static bool differs(int64_t allocated, int64_t live)
{
    return allocated != 0 && allocated != live;
}

static bool parse_kind(struct heap_reader *heap, const char *at, struct amounts totals)
{
    heap->rate = 1;
    if (scan_text(&at, "growth") || scan_text(&at, "fragmentation"))
        return true;
    heap->has_allocated = differs(totals.allocated.objects, totals.live.objects) ||
                          differs(totals.allocated.bytes, totals.live.bytes);
    if (scan_text(&at, "heapprofile"))
        return true;
    bool is_v2 = scan_text(&at, "heap_v2") || scan_text(&at, "heapz_v2");
    if (!is_v2 && !scan_text(&at, "heap"))
        return false;
    heap->rate = 0;
    if (*at != '\0' && !(scan_text(&at, "/") && scan_integer(&at, &heap->rate)))
        return false;
    heap->rate /= is_v2 ? 1 : 2; /* Go writes twice its rate. */
    return true;
}

enum read_outcome legacy_read_heap(struct text_reader *reader, struct profile *profile)
{
    const char *at = reader->line;
    int64_t first = 0;
    if (!scan_text(&at, HEADING) || !scan_integer(&(const char *){at}, &first))
        return READ_FOREIGN;
    struct heap_reader heap = {.parser = {.profile = profile, .reader = reader}};
    struct amounts totals;
    if (!scan_amounts(&at, &totals) || !scan_text(&at, "@") || !parse_kind(&heap, at, totals)) {
        error_set(reader->err,
                  "the heap profile's first line is cut short or of an unknown kind: %.200s",
                  reader->line);
        return READ_FAILED;
    }
    add_types(&heap, "objects", "space");
    text_next(reader);
    bool succeeded = legacy_read_records(&heap.parser, read_record, &heap);
    if (succeeded && reader->line == NULL && heap.live_objects < totals.live.objects)
        succeeded = text_report_cut(reader, "the records add up to less than the first line says");
    memory_map_read(&heap.parser, true);
    return legacy_complete(&heap.parser, LEGACY_HEAP, succeeded);
}

/* jeprof sums before it truncates. Carrying the fractions on gives the same totals. */
static void estimate_carrying(struct heap_amount sampled, int64_t rate, double carried[2],
                              int64_t values[2])
{
    values[0] = values[1] = 0;
    if (sampled.objects <= 0 || sampled.bytes <= 0)
        return;
    double weight = unsample_weight((double)sampled.bytes / (double)sampled.objects, rate);
    for (int i = 0; i < 2; i++) {
        carried[i] += (double)(i == 0 ? sampled.objects : sampled.bytes) * weight;
        values[i] = profile_value_of(carried[i]);
        carried[i] -= (double)values[i];
    }
}

/* "@ ADDRESSES", then "t*: AMOUNTS" for all threads, then "tN: AMOUNTS" for each. */
static bool read_jemalloc_line(void *context, char *line)
{
    struct heap_reader *heap = context;
    const char *at = line;
    struct amounts sampled;
    int64_t thread = 0;
    if (*line == '@')
        return heap->has_open_stack = legacy_scan_stack(&heap->parser, line, -1);
    if (!scan_text(&at, "t*:"))
        return scan_text(&at, "t") && scan_integer(&at, &thread) && *at == ':';
    if (!scan_amounts(&at, &sampled))
        return false;
    if (heap->parser.profile->sample_types.count == 0) {
        heap->has_allocated = sampled.allocated.objects != 0;
        add_types(heap, "inuse_objects", "inuse_space");
    }
    if (heap->has_open_stack) {
        int64_t values[4];
        estimate_carrying(sampled.allocated, heap->rate, heap->carried, values);
        estimate_carrying(sampled.live, heap->rate, heap->carried + 2, values + 2);
        add_sample(heap, sampled, values);
    }
    heap->has_open_stack = false;
    return true;
}

enum read_outcome legacy_read_jemalloc(struct text_reader *reader, struct profile *profile)
{
    struct heap_reader heap = {.parser = {.profile = profile, .reader = reader}};
    const char *at = reader->line;
    if (!scan_text(&at, "heap_v2/") || !scan_integer(&at, &heap.rate) || *at != '\0')
        return READ_FOREIGN;
    text_next(reader);
    bool succeeded = legacy_read_records(&heap.parser, read_jemalloc_line, &heap);
    if (profile->sample_types.count == 0)
        add_types(&heap, "inuse_objects", "inuse_space");
    if (succeeded && reader->line == NULL)
        succeeded = text_report_cut(reader, "MAPPED_LIBRARIES is missing");
    memory_map_read(&heap.parser, true);
    return legacy_complete(&heap.parser, LEGACY_JEMALLOC, succeeded);
}
