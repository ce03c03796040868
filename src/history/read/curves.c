#include "history/read/curves.h"

#include <string.h>
#include <sys/param.h>

#include "profile/profile.h"

/* Long waits times the steps that they cover. It is a week of 1,000 threads that wait for locks. */
#define MOST_WORK 600000000

struct curve_reading {
    const struct history *history;
    struct history_point *points;
    size_t count;
    signed char *curves; /* By series, plus 1; or 0. */
    int64_t work;
    size_t last; /* The point of the entry before. */
};

static void add_points(const struct history *history, struct history_range range, size_t most,
                       history_points *points)
{
    const struct history_grid *grid = &history->grid;
    int64_t length_ns = grid->step_ns;
    while ((range.to_ns - range.from_ns) / length_ns > (int64_t)MAX(most, 1))
        length_ns *= 2;
    for (int64_t at_ns = grid_floor(grid, range.from_ns); at_ns < range.to_ns;) {
        int64_t wanted_ns = MIN(at_ns - at_ns % length_ns + length_ns, range.to_ns);
        int64_t end_ns = MIN(grid_next(grid, wanted_ns - 1), history->end_ns);
        VEC_PUSH(points, {at_ns, .to_ns = end_ns});
        at_ns = end_ns;
    }
}

static signed char *find_curves(const struct history_names *names, uint32_t kind)
{
    signed char *curves = xcalloc(names->series.count, 1);
    for (size_t series = 1; series < names->series.count; series++) {
        if (names->series.items[series].kind != kind)
            continue;
        struct name_record labels;
        names_get(names, NAMES_LABELS, names->series.items[series].labels, &labels);
        for (int curve = 0; labels.count > 0 && curve < CURVE_COUNT; curve++)
            if (strcmp(names_text(names, labels.fields[LABEL_TEXT]), curve_spec(curve)->name) == 0)
                curves[series] = (signed char)(curve + 1);
    }
    return curves;
}

/* The point in which a time lies, or else the first. Entries come roughly in the order of time. */
static size_t find_point(struct curve_reading *reading, int64_t at_ns)
{
    const struct history_point *points = reading->points;
    if (points[reading->last].from_ns <= at_ns && at_ns < points[reading->last].to_ns)
        return reading->last;
    size_t first = 0;
    for (size_t end = reading->count; end - first > 1;) {
        size_t middle = first + (end - first) / 2;
        bool is_reached = points[middle].from_ns <= at_ns;
        first = is_reached ? middle : first;
        end = is_reached ? end : middle;
    }
    return reading->last = first;
}

static void add_entry(void *context, const struct history_entry *entry)
{
    struct curve_reading *reading = context;
    int curve = reading->curves[entry->series] - 1;
    if (curve < 0)
        return;
    size_t type = curve_spec(curve)->is_level ? CURVE_LEVEL : CURVE_SUM;
    for (struct history_point *point = reading->points + find_point(reading, entry->from_ns);
         point < reading->points + reading->count && point->from_ns < entry_end_ns(entry) &&
         reading->work++ < MOST_WORK;
         point++) {
        int64_t to_ns = point->to_ns < reading->history->end_ns ? point->to_ns : INT64_MAX;
        point->values[curve] = profile_value_sum(point->values[curve],
                                                 entry_between(entry, type, point->from_ns, to_ns));
    }
}

static bool add_up_levels(struct curve_reading *reading, uint32_t kind, struct error *err)
{
    const struct history *history = reading->history;
    struct history_sum *sums = xcalloc(history->names.series.count, sizeof *sums);
    bool is_read = history_add_sums(history, kind, reading->points[0].from_ns, 1, sums, err);
    int64_t levels[CURVE_COUNT] = {0};
    for (size_t series = 1; series < history->names.series.count; series++)
        if (reading->curves[series] > 0)
            levels[reading->curves[series] - 1] = sums[series].values[CURVE_LEVEL];
    free(sums);
    for (struct history_point *point = reading->points; point < reading->points + reading->count;
         point++)
        for (int curve = 0; curve < CURVE_COUNT; curve++)
            if (curve_spec(curve)->is_level)
                point->values[curve] = levels[curve] =
                    profile_value_sum(levels[curve], point->values[curve]);
    return is_read;
}

bool history_read_curves(const struct history *history, struct history_range range, size_t most,
                         history_points *points, struct error *err)
{
    size_t first = points->count;
    range.to_ns = MIN(range.to_ns, history->end_ns);
    add_points(history, range, most, points);
    uint32_t kind = names_find_kind(&history->names, CURVES_KIND_NAME);
    if (kind == 0 || points->count == first)
        return true;
    struct curve_reading reading = {history, points->items + first, points->count - first,
                                    .curves = find_curves(&history->names, kind)};
    int64_t to_ns = points->items[points->count - 1].to_ns;
    bool is_read = history_read_entries(history, kind, reading.points[0].from_ns,
                                        to_ns < history->end_ns ? to_ns : INT64_MAX, add_entry,
                                        &reading, err) &&
                   add_up_levels(&reading, kind, err);
    free(reading.curves);
    return is_read && (reading.work < MOST_WORK ||
                       error_set(err, "this range has too many long waits; ask for a shorter one"));
}
