#include "report/history/candidates.h"

#include <math.h>
#include <sys/param.h>

#include "report/history/cpu_mix.h"

#define MIB (1024.0 * 1024)
#define CORE ((double)NS_PER_S)
/* Below this a program is not busy, and cannot stall. */
#define BUSY (0.06 * CORE)
#define SIGMAS 5
#define FEWEST_FOR_MEAN 1000

/* What an excess must be, at the least. */
static const struct episode_bar {
    double amount;  /* In a step of one second. */
    double part;    /* Of normal; for a level, of the level before. */
    double sigmas;  /* Of sampling noise, and of the neighbours' spread. */
    double notable; /* The excess that scores 1. */
} bars[EPISODE_KINDS] = {
    [EPISODE_CPU] = {0.25 * CORE, 0.4, 4, CORE},
    /* This lets much noise through, since a stall must also have a wait that explains it. */
    [EPISODE_STALL] = {0.04 * CORE, 0.22, 0, CORE},
    [EPISODE_SHIFT] = {0.07 * CORE, 1, SIGMAS, CORE},
    [EPISODE_LOCK] = {0.1 * CORE, 2, 8, CORE},
    [EPISODE_ALLOCATION] = {16 * MIB, 2, 6, 256 * MIB},
    [EPISODE_HEAP] = {8 * MIB, 0.15, 6, 128 * MIB},
    [EPISODE_RESIDENT] = {32 * MIB, 0.2, 6, 256 * MIB},
    [EPISODE_THREADS] = {4, 0.5, 6, 64},
};

struct judged_series {
    const struct episode_candidates *candidates;
    enum episode_kind kind;
    double sample; /* What one sample weighs, or 0. */
};

static double level_before(const struct episode_candidates *candidates, size_t index,
                           enum curve curve)
{
    return (double)MAX(candidates->points.items[index - (index > 0)].values[curve], 0);
}

static double seconds_of(const struct history_point *point)
{
    return MAX(point_seconds(point), 1);
}

/* The series are of amounts for each second. In a longer step, an excess is thinned out. */
static double least_amount(const void *context, size_t index, double normal)
{
    const struct judged_series *series = context;
    const struct episode_bar *bar = &bars[series->kind];
    enum curve curve = episode_spec(series->kind)->curve;
    double seconds = seconds_of(&series->candidates->points.items[index]);
    if (series->kind == EPISODE_STALL && normal < BUSY)
        return INFINITY;
    double base = curve_spec(curve)->is_level ? level_before(series->candidates, index, curve)
                                              : fmax(normal, 0) * seconds;
    double noise = bar->sigmas * sqrt((base + series->sample) * series->sample);
    return fmax(fmax(bar->amount * sqrt(seconds), bar->part * base), noise) / seconds;
}

/* The series are of shares. Much of a core counts even if it is a small share of a large program.
 */
static double least_share(const void *context, size_t index, double normal)
{
    const struct judged_series *series = context;
    const struct episode_bar *bar = &bars[EPISODE_SHIFT];
    const struct history_point *point = &series->candidates->points.items[index];
    double total = (double)MAX(point->values[CURVE_CPU], 1);
    double root = sqrt(seconds_of(point));
    double cores = MAX(0.4 * CORE * root, 3 * normal * total);
    double large = MIN(0.25 * total / root, cores);
    /* On a busy machine one sample may stand for many periods. */
    double count = series->candidates->sample_counts[index];
    double sample = count > 0 ? MAX(series->sample, total / count) : series->sample;
    double noise = sqrt((normal * (1 - normal) * total + 2 * sample) * sample);
    double least = MAX(large, bar->amount * root);
    least = MAX(least, bar->sigmas * noise);
    double rise = bar->part * MIN(normal, 0.35);
    return MAX(least / total, rise);
}

/* A long, mild episode must not outrank every short and sharp one. Time counts before memory. */
static double score_of(const struct episode_candidates *candidates, enum episode_kind kind,
                       const struct outlier_run *run, const double *values)
{
    double excess = 0;
    double seconds = 0;
    for (size_t i = run->first; i <= run->last; i++) {
        const struct history_point *point = &candidates->points.items[i];
        double unit = kind == EPISODE_SHIFT ? (double)point->values[CURVE_CPU] : seconds_of(point);
        excess += fabs(values[i] - run->normal) * unit;
        seconds += seconds_of(point);
    }
    /* All of a program stands still in a stall, however little CPU it had. */
    if (kind == EPISODE_STALL)
        excess *= fmax(CORE / run->normal, 1);
    double score = excess / bars[kind].notable / sqrt(fmax(seconds / 2, 1));
    return bars[kind].notable == CORE ? score : 0.5 * score / (1 + score);
}

static double sample_of(const struct episode_candidates *candidates, enum curve curve)
{
    const struct metadata *metadata = &candidates->metadata;
    int64_t hz = metadata->cpu_hz > 0 ? metadata->cpu_hz : rate_spec(RATE_CPU).default_value;
    if (curve == CURVE_CPU)
        return CORE / (double)hz;
    return curve == CURVE_HEAP || curve == CURVE_ALLOCATED ? (double)MAX(metadata->heap_rate, 0)
                                                           : 0;
}

static void add_runs(struct episode_candidates *candidates, enum episode_kind kind,
                     const double *values, const bool *may_stand_out)
{
    struct judged_series judged = {candidates, kind,
                                   sample_of(candidates, episode_spec(kind)->curve)};
    struct outlier_series series = {
        values,
        candidates->points.count,
        kind == EPISODE_STALL ? -1 : 1,
        bars[kind].sigmas,
        kind == EPISODE_SHIFT ? least_share : least_amount,
        &judged,
        may_stand_out,
    };
    outlier_runs runs = {0};
    outliers_find(&series, &runs);
    VEC_EACH (run, &runs) {
        struct episode_candidate found = {kind, *run, score_of(candidates, kind, run, values)};
        for (size_t i = run->first; i <= run->last; i++)
            candidates->marks[i] |= candidate_mark(&found);
        VEC_PUSH(&candidates->all, found);
    }
    VEC_FREE(&runs);
}

static void add_curve_runs(struct episode_candidates *candidates, enum episode_kind kind,
                           double *values)
{
    enum curve curve = episode_spec(kind)->curve;
    for (size_t i = 0; i < candidates->points.count; i++) {
        const struct history_point *point = &candidates->points.items[i];
        values[i] = (double)point->values[curve];
        if (curve_spec(curve)->is_level)
            values[i] -= point->from_ns > 0 ? level_before(candidates, i, curve) : 0;
        values[i] /= seconds_of(point);
    }
    add_runs(candidates, kind, values, NULL);
}

/* In a long history, only stretches far above the part's mean share need a closer look. */
static void add_shift_runs(struct episode_candidates *candidates, const float *part, double *values)
{
    size_t count = candidates->points.count;
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        double total = (double)candidates->points.items[i].values[CURVE_CPU];
        values[i] = total > 0 && part[i] > 0 ? MIN(part[i] / total, 1) : 0;
        mean += values[i] / (double)count;
    }
    struct judged_series judged = {candidates, EPISODE_SHIFT, sample_of(candidates, CURVE_CPU)};
    double usual = count > FEWEST_FOR_MEAN ? mean : 0;
    bool *is_high = xcalloc(count, sizeof *is_high);
    bool has_any = false;
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        bool stands_out = false;
        for (; end < count && values[end] > usual; end++)
            stands_out |= values[end] - usual >= 0.75 * least_share(&judged, end, usual);
        for (size_t i = first; stands_out && i < end; i++)
            has_any = is_high[i] = true;
    }
    if (has_any)
        add_runs(candidates, EPISODE_SHIFT, values, is_high);
    free(is_high);
}

static int highest_first(const void *left, const void *right)
{
    const struct episode_candidate *a = left;
    const struct episode_candidate *b = right;
    if (a->score != b->score)
        return COMPARE(b->score, a->score);
    return a->run.first != b->run.first ? COMPARE(a->run.first, b->run.first)
                                        : COMPARE(candidate_mark(a), candidate_mark(b));
}

void candidates_find(struct episode_candidates *candidates, const float *mix)
{
    size_t count = candidates->points.count;
    candidates->sample_counts = mix + CPU_MIX_PARTS * count;
    candidates->marks = xcalloc(count, sizeof *candidates->marks);
    double *values = xcalloc(count, sizeof *values);
    for (enum episode_kind kind = 0; kind < EPISODE_KINDS; kind++)
        if (kind != EPISODE_SHIFT)
            add_curve_runs(candidates, kind, values);
    for (size_t part = 0; part < CPU_MIX_PARTS; part++)
        add_shift_runs(candidates, mix + part * count, values);
    free(values);
    VEC_SORT(&candidates->all, highest_first);
}

void candidates_free(struct episode_candidates *candidates)
{
    VEC_FREE(&candidates->points);
    VEC_FREE(&candidates->all);
    metadata_free(&candidates->metadata);
    free(candidates->marks);
}
