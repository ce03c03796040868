#include "report/runs.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "profile/metadata.h"
#include "profile/sample_type.h"
#include "profile/units.h"
#include "report/noise.h"

/* The kernel's clocks are exact, but starting and ending a program is not the same work twice. */
#define START_DEVIATION_NS 3e6
#define TOLERATED_LOSS 0.02

enum { SHELL_SIGNAL_BASE = 128 }; /* A shell exits with this plus its child's signal. */

static bool chooses_samples(const struct profile_filters *filters)
{
    return filters->focus || filters->ignore || filters->hide || filters->show ||
           filters->show_from || filters->tagfocus || filters->tagignore;
}

static bool is_request_to_stop(int64_t number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP;
}

static void read_ending(struct measured_run *run, const struct metadata *metadata)
{
    int64_t code = metadata->ending_code;
    bool was_signaled = metadata->ending == METADATA_SIGNALED;
    bool has_status = metadata->ending == METADATA_EXITED;
    run->was_stopped = (was_signaled && is_request_to_stop(code)) ||
                       (has_status && is_request_to_stop(code - SHELL_SIGNAL_BASE));
    run->has_exited = has_status && code == 0;
    const char *signal_name = code < NSIG ? sigabbrev_np((int)code) : NULL;
    if (was_signaled && !run->was_stopped)
        run->trouble = signal_name ? xasprintf("was killed by SIG%s", signal_name)
                                   : xasprintf("was killed by signal %" PRId64, code);
    else if (metadata->crashed_processes > 0)
        run->trouble = xstrdup("had a process that crashed (`sonde report` shows where)");
    else if (has_status && code != 0 && !run->was_stopped)
        run->trouble = xasprintf("ended with exit status %" PRId64, code);
    else if (metadata->ending == METADATA_VANISHED)
        run->trouble = xstrdup("ended without calling exit");
    else if (metadata->deadlock.lines.count > 0)
        run->trouble = xstrdup("deadlocked");
    else if (metadata->cgroup_oom_kills > 0)
        run->trouble = xstrdup("lost a process for lack of memory");
}

/* Whether a profile without samples means that nothing of its kind happened. */
static bool was_watching(const struct view *view, const struct metadata *metadata)
{
    bool is_heap = sample_type_find(view->profile, "inuse_space") >= 0;
    VEC_EACH (sentence, &metadata->unseen.lines)
        if (is_heap || !metadata_gap_is_of_heap(*sentence))
            return false;
    if (is_heap)
        return metadata->heap_rate > 0;
    return sample_type_find(view->profile, "delay") >= 0 && metadata->mutex_fraction > 0 &&
           metadata->block_rate_ns > 0;
}

static const char *find_flaw(const struct measured_run *run, const struct view *view,
                             const struct metadata *metadata, bool is_folder)
{
    if (is_folder && metadata->processes > 0 && metadata->ending == METADATA_RUNNING &&
        strncmp(view->type, "inuse_", strlen("inuse_")) != 0)
        return "is an unfinished recording; wait for its program to end, or record it again";
    if (run->whole == 0 && !was_watching(view, metadata))
        return "has no samples; record a longer run, and if that has none, `sonde report` says why";
    int64_t lost = strcmp(view->type, "cpu") == 0     ? metadata->lost_cpu_ns
                   : strcmp(view->unit, "bytes") == 0 ? metadata->lost_alloc_bytes
                                                      : 0;
    if (run->exact == 0 && (double)lost > TOLERATED_LOSS * run->whole)
        return "lacks samples that were dropped; record it again at a lower rate";
    return NULL;
}

/* False if a value is negative. */
static bool add_up(struct measured_run *run, const struct view *view, const struct profile *whole)
{
    struct noise_model model = noise_model_of(view->profile, view->index);
    double count = 0;
    for (size_t i = 0; i < view->profile->samples.count; i++) {
        run->value += (double)view_value(view, i);
        run->variance += noise_variance(&model, profile_values(view->profile, i), 1);
        count += (double)view_count(view, i);
    }
    if (count > 0) {
        run->value /= count;
        run->variance /= count * count;
    }
    bool is_positive = true;
    for (size_t i = 0; i < whole->samples.count; i++) {
        run->whole += (double)profile_values(whole, i)[view->index];
        is_positive &= profile_values(whole, i)[view->index] >= 0;
    }
    return is_positive;
}

/* The metadata describes the whole recording, also in a profile of one window or one process. */
static bool is_all_cpu_time(const struct measured_run *run, const struct view *view,
                            const struct metadata *metadata)
{
    double sampled = (double)metadata->cpu_sampled_ns;
    return strcmp(view->type, "cpu") == 0 && unit_ratio(view->unit, "ns") == 1 &&
           !run->is_filtered && !view->options.mean && metadata->ending != METADATA_RUNNING &&
           fabs(run->whole - sampled) <= sampled / 100;
}

bool runs_add(struct run_set *runs, enum run_side side, const char *name, bool is_folder,
              const struct profile *profile, const struct view_options *options, struct error *err)
{
    struct view view;
    struct warnings repeated = {0}; /* The view of the difference gives them. */
    bool opened = view_open(&view, profile, options, &repeated, err);
    warnings_free(&repeated);
    if (!opened)
        return false;
    struct metadata metadata = {0};
    metadata_read(&metadata, profile);
    struct measured_run run = {.name = xstrdup(name),
                               .type = xstrdup(view.type),
                               .unit = xstrdup(view.unit),
                               .is_filtered = chooses_samples(&options->filters)};
    bool is_positive = add_up(&run, &view, profile);
    if (is_all_cpu_time(&run, &view, &metadata))
        run.exact = (double)metadata.cpu_actual_ns;
    read_ending(&run, &metadata);
    const char *flaw = is_positive ? find_flaw(&run, &view, &metadata, is_folder)
                                   : "is itself a difference; compare the profiles behind it";
    run.flaw = flaw != NULL ? xstrdup(flaw) : NULL;
    VEC_PUSH(&runs->sides[side], run);
    metadata_free(&metadata);
    view_close(&view);
    return true;
}

void runs_mark_range(struct run_set *runs, enum run_side side, int64_t length_ns)
{
    struct measured_run *run = &runs->sides[side].items[runs->sides[side].count - 1];
    run->range_ns = length_ns;
    run->was_stopped = run->has_exited = false;
    free(run->trouble);
    run->trouble = NULL;
}

void runs_free(struct run_set *runs)
{
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        VEC_EACH (run, &runs->sides[side]) {
            free(run->name);
            free(run->type);
            free(run->unit);
            free(run->trouble);
            free(run->flaw);
        }
        VEC_FREE(&runs->sides[side]);
    }
}

/* `common_whole` is what each run is scaled to, if the means are shares. */
static void average_side(struct run_means *means, const struct run_set *runs, size_t side,
                         const char *unit, double common_whole)
{
    double seen = 0;
    double variance = 0;
    VEC_EACH (run, &runs->sides[side]) {
        double scale = means->is_share && run->whole > 0 ? common_whole / run->whole
                                                         : unit_ratio(run->unit, unit);
        double value = scale * (means->is_exact ? run->exact : run->value);
        variance += scale * scale * (means->is_exact ? pow(START_DEVIATION_NS, 2) : run->variance);
        double step = value - means->mean[side];
        means->mean[side] += step / ++seen;
        means->squares[side] += step * (value - means->mean[side]);
    }
    means->count[side] = runs->sides[side].count;
    means->measuring[side] = variance / (seen * seen);
}

struct run_means runs_means(const struct run_set *runs, const char *unit, bool normalize)
{
    struct run_means means = {.is_exact = !normalize, .is_share = normalize};
    for (size_t side = 0; side < SIDE_COUNT; side++)
        VEC_EACH (run, &runs->sides[side])
            means.is_exact &= run->exact > 0;
    double whole = 0;
    VEC_EACH (run, &runs->sides[SIDE_BASE])
        whole += run->whole * unit_ratio(run->unit, unit) / (double)runs->sides[SIDE_BASE].count;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        average_side(&means, runs, side, unit, whole);
    return means;
}

bool runs_differ_in_length(const struct run_set *runs, const struct run_means *means,
                           const struct view *view, int64_t lengths[SIDE_COUNT])
{
    bool adds_up =
        !means->is_share && !view->options.mean && !text_starts_with(view->type, "inuse_");
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        lengths[side] = 0;
        VEC_EACH (run, &runs->sides[side]) {
            lengths[side] += run->range_ns / (int64_t)runs->sides[side].count;
            adds_up &= run->range_ns >= (int64_t)runs->sides[side].count;
        }
    }
    return adds_up && llabs(lengths[SIDE_NEW] - lengths[SIDE_BASE]) > lengths[SIDE_BASE] / 200;
}

/* The 97.5th percentile of Student's t. */
static double student_t(size_t freedom)
{
    static const double few[] = {12.706, 4.303, 3.182, 2.776, 2.571};
    double many = (double)freedom;
    return freedom <= COUNT_OF(few) ? few[freedom - 1] : 1.96 + (2.372 + 3.3 / many) / many;
}

/* Both sides are taken to vary by the same share of their means, as a busy machine makes them. */
double runs_relative_margin(const struct run_means *means)
{
    size_t freedom = means->count[SIDE_BASE] + means->count[SIDE_NEW] - SIDE_COUNT;
    double squares = 0;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        if (means->mean[side] != 0)
            squares += means->squares[side] / pow(means->mean[side], 2);
    return freedom > 0 ? student_t(freedom) * sqrt(squares / (double)freedom) : 0;
}

double runs_margin(const struct run_means *means, double factor)
{
    double measuring = factor * factor * means->measuring[SIDE_BASE] + means->measuring[SIDE_NEW];
    double spread = runs_relative_margin(means) *
                    hypot(factor * means->mean[SIDE_BASE] / sqrt((double)means->count[SIDE_BASE]),
                          means->mean[SIDE_NEW] / sqrt((double)means->count[SIDE_NEW]));
    /* The spread includes the measuring, but a few runs may agree by luck. */
    return fmax(2 * sqrt(measuring), spread);
}
