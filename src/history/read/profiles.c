#include "history/read/profiles.h"

#include <string.h>
#include <sys/param.h>

#include "history/read/curves.h"
#include "history/read/export.h"
#include "profile/formats/proto.h"
#include "tables/kinds.h"

#define TOO_LARGE "this range has too many stacks for one profile"

/* Finding the peak reads this many points of the heap's curve at most. */
enum { MOST_POINTS = 1 << 20, CPU_TYPE = 1 };

/* One profile of a history, and where its types are among those of the kind that holds it. */
struct answer {
    const struct history *history;
    const struct profile_kind *about;
    struct profile *profile;
    uint32_t kind; /* 0 if it never had a sample. */
    size_t types[HISTORY_MAX_TYPES];
    struct history_range range;
};

static bool next_description(struct varint_reader *all, struct varint_reader *name,
                             struct varint_reader *encoded)
{
    if (all->at == all->end)
        return false;
    *name = varint_get_bytes(all);
    *encoded = varint_get_bytes(all);
    return !all->has_failed;
}

void history_profile_names(const struct history *history, text_list *names, struct arena *storage)
{
    struct varint_reader all =
        varint_reader_of(history->descriptions.data, history->descriptions.size);
    for (struct varint_reader name, encoded; next_description(&all, &name, &encoded);)
        VEC_PUSH(names, arena_copy(storage, name.at, name.end - name.at));
}

static void explain_missing(const struct history *history, const char *name, struct error *err)
{
    text_list names = {0};
    struct arena storage = {0};
    struct buffer list = {0};
    history_profile_names(history, &names, &storage);
    VEC_EACH (each, &names)
        buffer_printf(&list, "%s%s", list.size > 0 ? ", " : "", *each);
    if (names.count == 0)
        error_set(err, "the history ends before its first second, so it has no profiles");
    else if (kind_find(name)->values == VALUES_THREADS)
        error_set(err, "a history has no thread dumps; for where threads were during a range, "
                       "see the profiles block and cpu, or record with --wall");
    else if (kind_find(name)->values == VALUES_LOOK)
        error_set(err,
                  "a history does not keep the profile '%s', so it has no ranges; ask the "
                  "folder or the running program without one",
                  name);
    else
        error_set(err, "no profile '%s' in this history; it has: %s", name, buffer_text(&list));
    buffer_free(&list);
    arena_free(&storage);
    VEC_FREE(&names);
}

struct profile *history_empty_profile(const struct history *history, const char *wanted,
                                      struct error *err)
{
    struct varint_reader all =
        varint_reader_of(history->descriptions.data, history->descriptions.size);
    for (struct varint_reader name, encoded; next_description(&all, &name, &encoded);)
        if ((size_t)(name.end - name.at) == strlen(wanted) &&
            memcmp(name.at, wanted, strlen(wanted)) == 0)
            return proto_decode(encoded.at, encoded.end - encoded.at, err);
    explain_missing(history, wanted, err);
    return NULL;
}

static bool match_types(struct answer *answer)
{
    const struct history_kind *kind = &answer->history->names.kinds.items[answer->kind];
    const struct profile *profile = answer->profile;
    if (profile->sample_types.count > HISTORY_MAX_TYPES)
        return false;
    for (size_t i = 0; answer->kind != 0 && i < profile->sample_types.count; i++) {
        const char *wanted = profile_text(profile, profile->sample_types.items[i].type);
        size_t *type = &answer->types[i];
        for (*type = kind->type_count; *type > 0 && strcmp(kind->types[*type - 1], wanted) != 0;)
            --*type;
        if ((*type)-- == 0)
            return false;
    }
    return true;
}

static void describe_range(struct answer *answer, struct history_range asked)
{
    const struct history *history = answer->history;
    struct history_range range = answer->range;
    struct profile *profile = answer->profile;
    bool is_span = answer->about->flags & KIND_IS_TIME;
    profile->time_ns = history_unix_ns(history, is_span ? range.from_ns : range.to_ns);
    profile->duration_ns = range.to_ns - range.from_ns;

    struct metadata metadata = {0};
    metadata_take(&metadata, profile);
    /* The totals in a recording that was killed are older than its end. */
    bool is_whole = range.from_ns == 0 && MIN(range.to_ns, metadata.duration_ns) >= history->end_ns;
    metadata_narrow(&metadata, range.from_ns, range.to_ns, is_whole);
    struct buffer text = {0};
    buffer_puts(&text, "Range: ");
    history_put_range(&text, history, range);
    profile_add_comment(profile, buffer_text(&text));
    bool is_wider = range.from_ns <= asked.from_ns && range.to_ns >= asked.to_ns;
    if (range.from_ns != asked.from_ns || range.to_ns != asked.to_ns)
        warnings_add(&metadata.range_notes, "the range was %s to %s..%s, as %s",
                     is_wider ? "widened" : "rounded", range_time_text(range.from_ns).text,
                     range_time_text(range.to_ns).text,
                     range.from_ns < grid_detail_from_ns(&history->grid)
                         ? "older time is kept in longer steps; raise `history` to keep more"
                         : "only CPU samples are kept in steps of less than a second");
    if (history->grid.has_folded)
        profile_add_comment(profile, "To keep the history within its size, rare stacks have lost "
                                     "labels or callers. Totals are unchanged.");
    metadata_write(&metadata, profile);
    metadata_free(&metadata);
    buffer_free(&text);
}

static bool start_answer(struct answer *answer, const struct history *history, const char *name,
                         struct history_range range, struct error *err)
{
    const struct profile_kind *about = kind_find(name);
    *answer = (struct answer){history, about, .profile = history_empty_profile(history, name, err)};
    if (answer->profile == NULL)
        return false;
    /* `allocs` and `peak` have no values of their own. */
    answer->kind = names_find_kind(&history->names, name);
    if (answer->kind == 0 && about->name != NULL && about->values != VALUES_GROWTH)
        answer->kind = names_find_kind(&history->names, kind_of(about->table)->name);
    answer->range = history_fit_range(history, range, about->flags & KIND_IS_TIMED);
    describe_range(answer, range);
    return match_types(answer) || error_set(err, "the history's '%s' has unknown types", name);
}

static struct profile *finish_answer(struct answer *answer, bool is_whole)
{
    if (is_whole)
        return answer->profile;
    profile_destroy(answer->profile);
    return NULL;
}

/* Makes the range end at the step after which the heap was largest. */
static bool end_at_peak(struct answer *answer, struct error *err)
{
    history_points points = {0};
    bool is_read = history_read_curves(answer->history, answer->range, MOST_POINTS, &points, err);
    const struct history_point *peak = points.items;
    VEC_EACH (point, &points)
        peak = point->values[CURVE_HEAP] > peak->values[CURVE_HEAP] ? point : peak;
    answer->range.to_ns = peak != NULL ? peak->to_ns : answer->range.to_ns;
    char *note = xasprintf("This is the heap at %s. A peak within a step is not seen in a range.",
                           range_time_text(answer->range.to_ns).text);
    profile_add_comment(answer->profile, note);
    free(note);
    VEC_FREE(&points);
    return is_read;
}

/* Returns the range's values by series, or NULL. */
static struct history_sum *sum_range(const struct answer *answer, struct error *err)
{
    const struct history *history = answer->history;
    const struct history_kind *kind = &history->names.kinds.items[answer->kind];
    struct history_sum *sums = xcalloc(history->names.series.count, sizeof *sums);
    bool is_read = answer->range.from_ns == 0 ||
                   history_add_sums(history, answer->kind, answer->range.from_ns, -1, sums, err);
    for (size_t type = 0; type < kind->type_count; type++)
        for (size_t series = 0; kind->is_level[type] && series < history->names.series.count;
             series++)
            sums[series].values[type] = 0;
    if (is_read && history_add_sums(history, answer->kind, answer->range.to_ns, 1, sums, err))
        return sums;
    free(sums);
    return NULL;
}

/* Sets `samples`, if that is not NULL, to each series' index in the profile plus 1. */
static bool add_samples(struct answer *answer, uint32_t *samples, struct error *err)
{
    struct history_sum *sums = sum_range(answer, err);
    if (sums == NULL)
        return false;
    struct series_export export;
    series_export_init(&export, &answer->history->names, answer->profile);
    bool has_room = true;
    for (size_t series = 1; has_room && series < answer->history->names.series.count; series++) {
        int64_t values[HISTORY_MAX_TYPES] = {0};
        bool has_value = false;
        for (size_t i = 0; i < answer->profile->sample_types.count; i++)
            has_value |= (values[i] = sums[series].values[answer->types[i]]) != 0;
        has_room = !has_value || series_export_add(&export, series, values);
        if (has_value && samples != NULL)
            samples[series] = answer->profile->samples.count;
    }
    series_export_finish(&export);
    free(sums);
    return has_room || error_set(err, TOO_LARGE);
}

struct profile *history_profile(const struct history *history, const char *name,
                                struct history_range range, struct error *err)
{
    struct answer answer;
    return finish_answer(
        &answer, start_answer(&answer, history, name, range, err) &&
                     (answer.about->values != VALUES_AT_PEAK || end_at_peak(&answer, err)) &&
                     add_samples(&answer, NULL, err));
}

struct sample_listing {
    struct history_range range;
    const uint32_t *indexes;
    timed_samples *samples;
};

static void list_sample(void *context, const struct history_entry *entry)
{
    struct sample_listing *listing = context;
    int64_t cpu_ns = entry_between(entry, CPU_TYPE, listing->range.from_ns, listing->range.to_ns);
    if (cpu_ns > 0 && listing->indexes[entry->series] != 0)
        VEC_PUSH(listing->samples, {MAX(entry->from_ns, listing->range.from_ns), cpu_ns,
                                    listing->indexes[entry->series] - 1, entry->tid});
}

static int compare_samples(const void *a, const void *b)
{
    const struct timed_sample *first = a;
    const struct timed_sample *second = b;
    return first->at_ns != second->at_ns ? COMPARE(first->at_ns, second->at_ns)
                                         : COMPARE(first->sample, second->sample);
}

struct profile *history_timed_profile(const struct history *history, struct history_range range,
                                      timed_samples *samples, struct error *err)
{
    struct answer answer;
    uint32_t *indexes = xcalloc(history->names.series.count, sizeof *indexes);
    bool is_whole = start_answer(&answer, history, kind_of(KIND_CPU)->name, range, err) &&
                    add_samples(&answer, indexes, err);
    struct sample_listing listing = {answer.range, indexes, samples};
    if (listing.range.to_ns >= history->end_ns)
        listing.range.to_ns = INT64_MAX;
    is_whole = is_whole && history_read_entries(history, answer.kind, listing.range.from_ns,
                                                listing.range.to_ns, list_sample, &listing, err);
    VEC_SORT(samples, compare_samples);
    free(indexes);
    return finish_answer(&answer, is_whole);
}

struct cell_counting {
    int64_t from_ns, cell_ns;
    int64_t *cells;
    size_t count;
};

static void count_sample(void *context, const struct history_entry *entry)
{
    const struct cell_counting *counting = context;
    size_t cell = (entry->from_ns - counting->from_ns) / counting->cell_ns;
    if (entry->from_ns == entry->to_ns && entry->from_ns >= counting->from_ns &&
        cell < counting->count)
        counting->cells[cell] = profile_value_sum(counting->cells[cell], entry->values[CPU_TYPE]);
}

bool history_count_cpu(const struct history *history, int64_t from_ns, int64_t cell_ns,
                       int64_t *cells, size_t count, struct error *err)
{
    struct cell_counting counting = {from_ns, cell_ns, NULL, count};
    counting.cells = cells;
    return history_read_entries(history, names_find_kind(&history->names, kind_of(KIND_CPU)->name),
                                MAX(from_ns, grid_detail_from_ns(&history->grid)),
                                from_ns + cell_ns * (int64_t)count, count_sample, &counting, err);
}
