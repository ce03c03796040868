#include "report/history/outliers.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "report/history/recorded.h"

/* For normal noise, a standard deviation in medians: of distances from the median, and of the
 * differences between neighbours. */
#define SIGMA_PER_DEVIATION 1.48
#define SIGMA_PER_DIFFERENCE 1.05
#define CLEAR_SIGMAS 5

enum { JITTER_RADIUS = 30, FEWEST_FOR_JITTER = 16 };

struct sorted_window {
    double *sorted;
    size_t size, first;
};

static size_t lower_bound(const struct sorted_window *window, double value)
{
    size_t low = 0;
    for (size_t high = window->size; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (window->sorted[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void slide(struct sorted_window *window, const double *values)
{
    double leaving = values[window->first];
    double coming = values[window->first++ + window->size];
    if (leaving == coming)
        return;
    size_t from = lower_bound(window, leaving);
    size_t to = lower_bound(window, coming);
    double *sorted = window->sorted;
    if (to > from)
        memmove(sorted + from, sorted + from + 1, (--to - from) * sizeof *sorted);
    else
        memmove(sorted + to + 1, sorted + to, (from - to) * sizeof *sorted);
    sorted[to] = coming;
}

/* The nearer half of the values lie side by side, so a search for their start finds it. */
static double median_deviation(const struct sorted_window *window, double median)
{
    const double *sorted = window->sorted;
    size_t half = window->size / 2 + 1;
    size_t low = 0;
    for (size_t high = window->size - half; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (median - sorted[middle] > sorted[middle + half] - median)
            low = middle + 1;
        else
            high = middle;
    }
    return MAX(median - sorted[low], sorted[low + half - 1] - median);
}

/* A short window is now and then quiet by chance. This wider measure ignores changes of phase. */
static double jitter(const struct outlier_series *series, size_t index)
{
    double differences[2 * JITTER_RADIUS];
    size_t count = MIN(series->count - 1, COUNT_OF(differences));
    size_t first = MIN(index - MIN(index, JITTER_RADIUS), series->count - 1 - count);
    for (size_t i = 0; i < count; i++)
        differences[i] = fabs(series->values[first + i + 1] - series->values[first + i]);
    return count >= FEWEST_FOR_JITTER ? recorded_median(differences, count) : 0;
}

static void move_window(struct sorted_window *window, const double *values, size_t first)
{
    if (window->sorted != NULL && first - window->first < window->size) {
        while (window->first < first)
            slide(window, values);
        return;
    }
    free(window->sorted);
    window->first = first;
    window->sorted = xcalloc(window->size, sizeof *window->sorted);
    memcpy(window->sorted, values + first, window->size * sizeof *window->sorted);
    recorded_median(window->sorted, window->size);
}

/* The value that is furthest from standing out, of those from `first` on. */
static double tamest(const struct outlier_series *series, size_t first, size_t count)
{
    double value = series->values[first];
    for (size_t i = first; i < first + count && i < series->count; i++)
        value = (series->values[i] - value) * series->direction < 0 ? series->values[i] : value;
    return value;
}

/* How far a value is from normal, and how far it must be. */
struct distance {
    double normal, excess, least, sigma;
};

static struct distance distance_from(const struct outlier_series *series, size_t index,
                                     double normal)
{
    double excess = (series->values[index] - normal) * series->direction;
    return (struct distance){
        normal, excess, excess > 0 ? series->least(series->context, index, normal) : INFINITY, 0};
}

static bool reaches(const struct outlier_series *series, struct distance distance, double part)
{
    return distance.excess >= part * distance.least &&
           distance.excess >= part * series->sigmas * distance.sigma;
}

/* Half the distance carries a run on, so that one episode is not split. The window is moved only
 * for a value that is far enough from its tamest neighbour, which few are. */
static void find_at_scale(const struct outlier_series *series, int scale, size_t radius,
                          outlier_runs *runs)
{
    struct sorted_window window = {.size = MIN(2 * radius + 1, series->count)};
    struct outlier_run run = {.scale = scale};
    double furthest = 0;
    double bound = 0;
    for (size_t i = 0; i < series->count; i++) {
        size_t first = MIN(i - MIN(i, radius), series->count - window.size);
        if (i % radius == 0)
            bound = tamest(series, first, window.size + radius);
        struct distance distance = {.least = INFINITY};
        if (series->may_stand_out == NULL || series->may_stand_out[i])
            distance = distance_from(series, i, bound);
        if (reaches(series, distance, 0.5)) {
            move_window(&window, series->values, first);
            distance = distance_from(series, i,
                                     window.sorted[(window.size - (series->direction > 0)) / 2]);
            distance.sigma = SIGMA_PER_DEVIATION * median_deviation(&window, distance.normal);
        }
        if (!reaches(series, distance, 0.5)) {
            if (furthest > 0)
                VEC_PUSH(runs, run);
            furthest = 0;
            run.first = i + 1;
            continue;
        }
        run.last = i;
        if (distance.excess <= furthest || !reaches(series, distance, 1))
            continue;
        distance.sigma = fmax(distance.sigma, SIGMA_PER_DIFFERENCE * jitter(series, i));
        if (reaches(series, distance, 1)) {
            furthest = distance.excess;
            run.normal = distance.normal;
            run.is_clear = distance.excess >= CLEAR_SIGMAS * distance.sigma;
        }
    }
    if (furthest > 0)
        VEC_PUSH(runs, run);
    free(window.sorted);
}

void outliers_find(const struct outlier_series *series, outlier_runs *runs)
{
    static const size_t radii[OUTLIER_SCALES] = {5, 30, 240, 2000};
    for (int scale = 0; scale < OUTLIER_SCALES; scale++)
        if (series->count > (scale > 0 ? 2 * radii[scale - 1] + 1 : 0))
            find_at_scale(series, scale, radii[scale], runs);
}
