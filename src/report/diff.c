#include "report/diff.h"

#include <math.h>
#include <string.h>

#include "profile/sample_type.h"
#include "report/noise.h"

enum diff_side { BEFORE, AFTER };

struct diff_estimate {
    int64_t sum[2], count[2]; /* By side. */
    double variance[2];
};

struct frame_estimates {
    struct diff_estimate flat, cum;
    size_t last_sample; /* Plus one. */
};

struct observation {
    enum diff_side side;
    int64_t value, count;
    double variance;
};

struct diff_observer {
    const struct view *view;
    uint32_t base_key;
    bool is_labelled; /* Otherwise only the sign tells the sides apart. */
    struct noise_model models[2];
    double base_scale, new_scale;
};

static double sum_of(const struct profile *profile, size_t index)
{
    double sum = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        sum += (double)profile_values(profile, i)[index];
    return sum;
}

struct profile *diff_subtract(const struct profile *latest, const struct profile *base,
                              const struct diff_request *request, struct diff_sampling *sampling,
                              struct error *err)
{
    *sampling = (struct diff_sampling){base->period, latest->period, 1, 1,
                                       request->kind == SUBTRACT_LABELLED};
    if (!request->normalize)
        return profile_subtract(latest, base, request->kind, err);
    size_t index;
    struct profile *scaled = profile_copy(latest);
    struct profile *difference = NULL;
    if (sample_type_select(latest, request->sample_index, &index, err) &&
        profile_normalize(scaled, base, err)) {
        double scale = sum_of(scaled, index) / sum_of(latest, index);
        sampling->new_scale = isfinite(scale) && scale > 0 ? scale : 1;
        difference = profile_subtract(scaled, base, request->kind, err);
    }
    profile_destroy(scaled);
    return difference;
}

static struct diff_observer observer_for(const struct view *view,
                                         const struct diff_sampling *sampling)
{
    struct diff_observer observer = {.view = view,
                                     .base_key = view_base_key(view->profile),
                                     .is_labelled = sampling != NULL && sampling->is_labelled,
                                     .base_scale = 1,
                                     .new_scale = 1};
    for (size_t i = 0; !observer.is_labelled && i < view->profile->samples.count; i++)
        observer.is_labelled = view_is_base(view->profile, observer.base_key, i);
    struct profile sides[] = {*view->profile, *view->profile};
    if (sampling != NULL) {
        sides[BEFORE].period = sampling->base_period;
        sides[AFTER].period = sampling->new_period;
        observer.base_scale = sampling->base_scale;
        observer.new_scale = sampling->new_scale;
    }
    observer.models[BEFORE] = noise_model_of(&sides[BEFORE], view->index);
    observer.models[AFTER] = noise_model_of(&sides[AFTER], view->index);
    return observer;
}

static struct observation observe(const struct diff_observer *observer, size_t sample)
{
    const struct view *view = observer->view;
    int64_t value = view_value(view, sample);
    int64_t count = view_count(view, sample);
    const int64_t *values = profile_values(view->profile, sample);
    bool is_base =
        observer->is_labelled ? view_is_base(view->profile, observer->base_key, sample) : value < 0;
    if (is_base)
        return (struct observation){
            BEFORE, -value, -count,
            noise_variance(&observer->models[BEFORE], values, observer->base_scale)};
    return (struct observation){
        AFTER, value, count, noise_variance(&observer->models[AFTER], values, observer->new_scale)};
}

static void add(struct diff_estimate *estimate, const struct observation *seen)
{
    estimate->sum[seen->side] += seen->value;
    estimate->count[seen->side] += seen->count;
    estimate->variance[seen->side] += seen->variance;
}

static struct change conclude(const struct diff_estimate *estimate)
{
    double variance = 0;
    for (enum diff_side side = BEFORE; side <= AFTER; side++) {
        double divisor = estimate->count[side] != 0 ? (double)estimate->count[side] : 1;
        variance += estimate->variance[side] / (divisor * divisor);
    }
    return (struct change){view_mean(estimate->sum[BEFORE], estimate->count[BEFORE]),
                           view_mean(estimate->sum[AFTER], estimate->count[AFTER]),
                           noise_margin(variance)};
}

const struct change *diff_sorted_change(const struct diff *diff, const struct diff_row *row)
{
    return diff->view->options.sort == SORT_CUM ? &row->cum : &row->flat;
}

static int by_change(const void *first, const void *second, void *diff)
{
    const struct diff_row *rows[] = {first, second};
    const struct change *a = diff_sorted_change(diff, rows[0]);
    const struct change *b = diff_sorted_change(diff, rows[1]);
    int order = COMPARE(change_is_noise(a), change_is_noise(b));
    if (order == 0)
        order = COMPARE(llabs(change_size(b)), llabs(change_size(a)));
    if (order == 0)
        order = strcmp(rows[0]->frame->name, rows[1]->frame->name);
    return order != 0 ? order : COMPARE(rows[0]->frame, rows[1]->frame);
}

void diff_build(struct diff *diff, const struct view *view, const struct diff_sampling *sampling)
{
    struct diff_observer *observer = xmalloc(sizeof *observer);
    *observer = observer_for(view, sampling);
    struct frame_estimates *frames = xcalloc(view->table.frames.count + 1, sizeof *frames);
    struct diff_estimate total = {0};
    for (size_t sample = 0; sample < view->profile->samples.count; sample++) {
        struct observation seen = observe(observer, sample);
        if (seen.value == 0 && seen.count == 0)
            continue;
        add(&total, &seen);
        struct frame_estimates *frame = NULL;
        for (struct stack_walk walk = view_walk(view, sample); view_step(view, &walk);) {
            frame = &frames[walk.frame];
            if (frame->last_sample != sample + 1)
                add(&frame->cum, &seen);
            frame->last_sample = sample + 1;
        }
        if (frame != NULL)
            add(&frame->flat, &seen);
    }
    *diff = (struct diff){.view = view, .observer = observer, .total = conclude(&total)};
    for (size_t i = 0; i < view->table.frames.count; i++)
        if (frames[i].last_sample != 0)
            VEC_PUSH(&diff->rows, (struct diff_row){view_frame(view, i), conclude(&frames[i].flat),
                                                    conclude(&frames[i].cum)});
    if (diff->rows.count > 0)
        qsort_r(diff->rows.items, diff->rows.count, sizeof(struct diff_row), by_change, diff);
    free(frames);
}

struct change diff_change_of(const struct diff *diff, const struct flame *flame,
                             const struct flame_node *node)
{
    struct diff_estimate estimate = {0};
    for (size_t i = 0; i < node->sample_count; i++) {
        struct observation seen = observe(diff->observer, flame_sample(flame, node, i));
        add(&estimate, &seen);
    }
    return conclude(&estimate);
}

void diff_free(struct diff *diff)
{
    free(diff->observer);
    diff->observer = NULL;
    VEC_FREE(&diff->rows);
}

static int64_t rounded(double value)
{
    return llround(fmax(-0x1.fp62, fmin(0x1.fp62, value)));
}

struct change diff_mean_change(const struct diff *diff)
{
    const struct run_means *means = diff->means;
    return (struct change){rounded(means->mean[SIDE_BASE]), rounded(means->mean[SIDE_NEW]),
                           rounded(runs_margin(means, 1))};
}
