#include "report/history/heap_trend.h"

#include <math.h>
#include <sys/param.h>

#include "report/history/contrast.h"

enum { PARTS = 4, FEWEST_POINTS = 5, MOST_POINTS = 2048, FEWEST_SAMPLES = 6 };

#define SMALLEST_GROWTH (256.0 * 1024)

struct heap_levels {
    const struct history_point *points;
    size_t count;
    double sample; /* In bytes. */
};

static double level_at(const struct heap_levels *heap, size_t index)
{
    return (double)heap->points[index].values[CURVE_HEAP];
}

/* The median level and the middle time of some points. */
struct heap_part {
    double level, seconds;
};

static struct heap_part part_of(const struct heap_levels *heap, size_t first, size_t end)
{
    double *levels = xcalloc(end - first, sizeof *levels);
    for (size_t i = first; i < end; i++)
        levels[i - first] = level_at(heap, i);
    int64_t middles_ns =
        heap->points[(first + end - 1) / 2].to_ns + heap->points[(first + end) / 2].to_ns;
    struct heap_part part = {recorded_median(levels, end - first),
                             (double)middles_ns / 2 / NS_PER_S};
    free(levels);
    return part;
}

/* Blocks that come and go make a sampled heap wander. One that only grows has no such noise. */
static double least_growth(const struct heap_levels *heap, size_t first, double level)
{
    double fallen = 0;
    for (size_t i = first + 1; i < heap->count; i++)
        fallen += fmax(level_at(heap, i - 1) - level_at(heap, i), 0);
    double noise = sqrt(2 * fmin(4 * fallen, fmax(level, 0)) * heap->sample);
    return fmax(fmax(SMALLEST_GROWTH, FEWEST_SAMPLES * heap->sample), fmax(3 * noise, level / 100));
}

static double rate_between(struct heap_part a, struct heap_part b)
{
    return (b.level - a.level) / (b.seconds - a.seconds);
}

/* The rate, if each part from `first` on is above the one before, up to the very end; else 0. */
static double steady_rate(const struct heap_levels *heap, size_t first)
{
    size_t count = heap->count - first;
    struct heap_part parts[PARTS];
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = part_of(heap, first + count * i / PARTS, first + count * (i + 1) / PARTS);
    const struct heap_part *last = &parts[PARTS - 1];
    double rate = rate_between(parts[0], *last);
    bool is_steady = last->level - parts[0].level >= least_growth(heap, first, last->level);
    for (size_t i = 1; i < PARTS; i++)
        is_steady &= rate_between(parts[i - 1], parts[i]) >= rate / 4;
    size_t tail = count / PARTS / 2;
    if (tail > 1) {
        struct heap_part before = part_of(heap, heap->count - 2 * tail, heap->count - tail);
        struct heap_part after = part_of(heap, heap->count - tail, heap->count);
        is_steady &=
            rate_between(before, after) >= rate / 5 ||
            rate * (after.seconds - before.seconds) <
                fmax(FEWEST_SAMPLES * heap->sample, least_growth(heap, first, last->level));
    }
    /* The last slope of a sawtooth is no growth. */
    for (size_t i = 0; i < first; i++)
        is_steady &= first == 1 || level_at(heap, i) < last->level;
    return is_steady ? rate : 0;
}

/* The first point from which it stays at its last level, if it grew to that; else 0. */
static size_t find_plateau(const struct heap_levels *heap)
{
    size_t tail = MAX(heap->count / 5, 3);
    double level = part_of(heap, heap->count - tail, heap->count).level;
    double start = heap->points[0].from_ns == 0 ? 0 : level_at(heap, 0);
    double noise = least_growth(heap, heap->count - tail, level);
    double band = fmax(noise / 2, (level - start) / 50);
    size_t first = heap->count;
    while (first > 0 && fabs(level_at(heap, first - 1) - level) <= band)
        first--;
    bool has_grown = level - start >= 2 * noise && first > 0 && level_at(heap, first - 1) < level;
    if (!has_grown || heap->count - first < tail)
        return 0;
    /* The last stretch of a slow, steady rise is within the band too. */
    size_t middle = (first + heap->count) / 2;
    double drift = part_of(heap, middle, heap->count).level - part_of(heap, first, middle).level;
    double expected = (level - start) * (double)(heap->count - first) / (double)(first + 1);
    return expected >= 5 * band && drift < band * 2 / 3 ? first : 0;
}

/* Whether it rose by a few samples, lately too, and hardly ever fell. */
static bool is_rising(const struct heap_levels *heap)
{
    if (heap->count < 3)
        return false;
    double last = level_at(heap, heap->count - 1);
    double risen = last - level_at(heap, 0);
    double fallen = 0;
    for (size_t i = 1; i < heap->count; i++)
        fallen += fmax(level_at(heap, i - 1) - level_at(heap, i), 0);
    return risen >= fmax(SMALLEST_GROWTH, 4 * heap->sample) && fallen < risen / 4 &&
           last - level_at(heap, heap->count - 1 - heap->count / 3) > risen / 8;
}

static void judge(const struct heap_levels *heap, struct heap_trend *trend)
{
    size_t count = heap->count;
    if (count < FEWEST_POINTS) {
        trend->course = is_rising(heap) ? HEAP_TOO_SHORT : HEAP_UNREMARKABLE;
        return;
    }
    size_t first = 1;
    double rate = steady_rate(heap, first);
    /* A leak may begin late, or follow a faster start. */
    if (count / 2 >= FEWEST_POINTS + 1) {
        double late_rate = steady_rate(heap, count / 2);
        if (late_rate > 0 && fabs(late_rate - rate) > late_rate / 4) {
            first = count / 2;
            rate = late_rate;
        }
    }
    if (rate == 0)
        first = find_plateau(heap);
    trend->course = rate > 0          ? HEAP_GROWING
                    : first > 0       ? HEAP_LEVELLED
                    : is_rising(heap) ? HEAP_TOO_SHORT
                                      : HEAP_UNREMARKABLE;
    trend->bytes_per_second = (int64_t)fmin(rate, 1e18);
    trend->range =
        (struct history_range){rate > 0 ? heap->points[first].from_ns : heap->points[first].to_ns,
                               heap->points[count - 1].to_ns};
}

static bool find_site(const struct history *history, struct heap_trend *trend,
                      struct arena *storage, struct error *err)
{
    const struct curve_spec *curve = curve_spec(CURVE_HEAP);
    struct contrast contrast;
    contrast_init(&contrast, history);
    bool is_read = contrast_read_sums(
        &contrast, recorded_type_find(history, curve->profile, curve->type), trend->range, err);
    struct explanation why = contrast_explain(&contrast);
    trend->site = contrast_name(&contrast, why.function, storage);
    trend->caller = contrast_name(&contrast, why.caller, storage);
    trend->grown_bytes = (int64_t)fmin(fmax(contrast.total.value, 1), 1e18);
    trend->site_bytes = (int64_t)fmin(why.sum.value, (double)trend->grown_bytes);
    contrast_free(&contrast);
    return is_read;
}

bool heap_trend_find(const struct history *history, struct history_range range,
                     struct heap_trend *trend, struct arena *storage, struct error *err)
{
    *trend = (struct heap_trend){.site = "", .caller = ""};
    history_points points = {0};
    bool is_read = history_read_curves(history, range, MOST_POINTS, &points, err);
    struct metadata metadata = recorded_metadata(history);
    int64_t left = points.count > 0 ? points.items[points.count - 1].values[CURVE_HEAP] : 0;
    /* A program may free everything as it ends. */
    if (points.count > 0 && points.items[points.count - 1].to_ns >= history->end_ns)
        points.count--;
    for (int i = 0; i < 2 && points.count > 1 && range.to_ns >= history->end_ns; i++)
        points.count -= metadata.ending != METADATA_RUNNING &&
                        points.items[points.count - 1].values[CURVE_HEAP] <
                            points.items[points.count - 2].values[CURVE_HEAP] / 4 * 3;
    if (is_read)
        judge(&(struct heap_levels){points.items, points.count, (double)MAX(metadata.heap_rate, 1)},
              trend);
    trend->was_freed =
        points.count > 0 && left < points.items[points.count - 1].values[CURVE_HEAP] / 2;
    metadata_free(&metadata);
    VEC_FREE(&points);
    return is_read && (trend->course != HEAP_GROWING || find_site(history, trend, storage, err));
}

void heap_trend_put_text(struct buffer *out, const struct heap_trend *trend)
{
    struct short_text since = range_time_text(trend->range.from_ns);
    if (trend->course == HEAP_TOO_SHORT)
        buffer_puts(out,
                    "was still rising, but this is too short to tell whether it keeps growing");
    if (trend->course == HEAP_LEVELLED)
        buffer_printf(out, "has levelled off since %s", since.text);
    if (trend->course != HEAP_GROWING)
        return;
    bool is_slow = trend->bytes_per_second < 10 << 10;
    buffer_printf(out, "grows steadily by %s/%s since %s",
                  text_bytes(trend->bytes_per_second * (is_slow ? 3600 : 1)).text,
                  is_slow ? "h" : "s", since.text);
    if (*trend->site != '\0')
        buffer_printf(out, ", %.0f%% of it in %s",
                      100 * (double)trend->site_bytes / (double)trend->grown_bytes, trend->site);
    if (*trend->caller != '\0')
        buffer_printf(out, " under %s", trend->caller);
    if (trend->was_freed)
        buffer_puts(out, "; most was freed at the very end");
}
