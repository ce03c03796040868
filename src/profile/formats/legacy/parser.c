#include "profile/formats/legacy/parser.h"

/* These must stay as pprof has them, so that both give a legacy file the same rows. The list that
 * is kept up to date is in runtime_frames.c. */
#define ALLOCATION_FRAMES                                                                          \
    "(tc_)?(calloc|cfree|malloc|free|memalign|posix_memalign|pvalloc|valloc|realloc)"              \
    "|tc_(new|delete)(array)?|tc_new(array)?_nothrow|tcmalloc::.*|do_memalign|__posix_memalign"    \
    "|malloc_zone_(malloc|calloc|valloc|realloc|memalign|free)|runtime\\..*|BaseArena::.*"         \
    "|(::)?do_malloc(_no_errno|_pages)?|DoSampledAllocation|MallocedMemBlock::MallocedMemBlock"    \
    "|_M_allocate|__builtin_(vec_)?(new|delete)|__libc_malloc|cpp_alloc|operator new(\\[\\])?"     \
    "|((__gnu_cxx::new_allocator|__malloc_alloc_template|simple_alloc)::)?allocate"
#define KEPT_GO_FRAMES "runtime\\.(panic|reflectcall|call[0-9]*)"
#define UNLOCK_FRAMES                                                                              \
    "(base::)?(RecordLock|SubmitMutex|SubmitSpinLock)ProfileData.*"                                \
    "|((base::)?Mutex::)?(AwaitCommon|Unlock|ReaderUnlock).*|((base::)?MutexLock::)?~MutexLock.*"  \
    "|(SpinLock::)?(Slow)?Unlock.*|(SpinLockHolder::)?~SpinLockHolder.*"
#define PROFILER_FRAMES                                                                            \
    "ProfileData::Add|(ProfileData|CpuProfiler)::prof_handler|__pthread_sighandler|__restore"

/* jemalloc's stacks start inside its profiler. */
#define JEMALLOC_FRAMES                                                                            \
    "je_.*|_rjem_.*|[mr]allocx|aligned_alloc|malloc_default|imalloc.*|prof_(backtrace|alloc).*"    \
    "|newImpl.*|fallback_impl.*|libjemalloc.*"

void legacy_set_period(struct legacy_parser *parser, const char *type, const char *unit,
                       int64_t period)
{
    struct profile *profile = parser->profile;
    profile->period_type.type = profile_intern(profile, type);
    profile->period_type.unit = profile_intern(profile, unit);
    profile->period = period;
}

void legacy_push(struct legacy_parser *parser, uint64_t address)
{
    struct map_entry *entry = map_insert(&parser->locations, address);
    if (entry->value == 0)
        entry->value =
            1 + profile_add_location(parser->profile, PROFILE_NO_MAPPING, address, NULL, 0);
    VEC_PUSH(&parser->stack, entry->value - 1);
}

bool legacy_scan_stack(struct legacy_parser *parser, const char *text, int adjustment)
{
    uint64_t address = 0;
    parser->stack.count = 0;
    if (!scan_text(&text, "@"))
        return false;
    while (scan_hex(&text, &address))
        legacy_push(parser, address + adjustment);
    return *text == '\0';
}

void legacy_add_sample(struct legacy_parser *parser, const int64_t *values, int64_t object_size)
{
    struct profile_label size = {.number = object_size};
    if (object_size != 0)
        size.key = profile_intern(parser->profile, "bytes");
    profile_add_sample(parser->profile, parser->stack.items, parser->stack.count, values, &size,
                       object_size != 0);
    parser->stack.count = 0;
}

void legacy_drop_second_frame(struct legacy_parser *parser, size_t sample)
{
    uint32_t *frames = profile_frames(parser->profile, sample);
    frames[1] = frames[0];
    parser->profile->samples.items[sample].first_frame++;
    parser->profile->samples.items[sample].frame_count--;
}

void legacy_drop_repeated_leaves(struct legacy_parser *parser)
{
    const struct profile *profile = parser->profile;
    const struct profile_location *locations = profile->locations.items;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const uint32_t *frames = profile_frames(profile, i);
        if (profile->samples.items[i].frame_count > 1 &&
            locations[frames[0]].address == locations[frames[1]].address + 1)
            legacy_drop_second_frame(parser, i);
    }
}

bool legacy_read_records(struct legacy_parser *parser,
                         bool (*read_record)(void *context, char *line), void *context)
{
    struct text_reader *reader = parser->reader;
    for (; reader->line != NULL; text_next(reader)) {
        if (text_starts_with(reader->line, "---") || memory_map_starts_at(reader->line))
            break;
        if (read_record(context, reader->line))
            continue;
        if (reader->is_unterminated)
            return text_report_cut(reader, "it is not a whole record");
        text_skip(reader);
    }
    return true;
}

enum read_outcome legacy_complete(struct legacy_parser *parser, enum legacy_family family,
                                  bool succeeded)
{
    static const char *const dropped[] = {
        [LEGACY_HEAP] = ALLOCATION_FRAMES,
        [LEGACY_JEMALLOC] = (ALLOCATION_FRAMES "|" JEMALLOC_FRAMES),
        [LEGACY_CONTENTION] = UNLOCK_FRAMES,
        [LEGACY_OTHER] = PROFILER_FRAMES,
    };
    parser->profile->drop_frames = profile_intern(parser->profile, dropped[family]);
    if (family == LEGACY_HEAP)
        parser->profile->keep_frames = profile_intern(parser->profile, KEPT_GO_FRAMES);
    map_free(&parser->locations);
    VEC_FREE(&parser->stack);
    return read_outcome_of(succeeded);
}
