#include "cli/comparison.h"

#include "base/file.h"
#include "cli/output.h"

struct source_list comparison_bases(const struct reading *reading)
{
    const text_list *named = reading->bases.count > 0 ? &reading->bases : &reading->diff_bases;
    return (struct source_list){named->items, named->count};
}

static int add_run(struct run_set *runs, enum run_side side, const char *source,
                   const struct profile *profile, const struct comparison_request *request)
{
    const struct view_options *options = &request->view;
    bool is_range = reading_has_range(source, &request->source);
    int status = reading_check_type(profile, options->sample_index);
    char *name = source_is_live(source) ? source_shown_name(source) : xstrdup(source);
    struct error err;
    if (status == STATUS_OK &&
        !runs_add(runs, side, name, file_is_folder(source) && !is_range, profile, options, &err)) {
        say("%s", err.message);
        status = STATUS_BAD_INPUT;
    }
    if (status == STATUS_OK && is_range)
        runs_mark_range(runs, side, profile->duration_ns);
    free(name);
    return status;
}

/* Loads the runs apart, as each has its own binary, its own sampling rate and its own ending. */
static int load_side(struct run_set *runs, enum run_side side,
                     const struct comparison_request *request, struct profile **sum)
{
    struct reading plain = {.source = request->source};
    struct source_list sources = request->sides[side];
    if (sources.count > 1 && source_is_binary(sources.names[0])) {
        plain.source.binary = *sources.names++;
        sources.count--;
    }
    /* Loaded together, the servers of a fleet are profiled over the same seconds. */
    size_t step = !request->wants_means && source_is_live(sources.names[0]) ? sources.count : 1;
    struct merger *merger = step < sources.count ? merger_create() : NULL;
    int status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < sources.count; i += step) {
        *sum = reading_load(&plain, (struct source_list){sources.names + i, step});
        status = *sum ? add_run(runs, side, sources.names[i], *sum, request) : STATUS_BAD_INPUT;
        struct error err;
        if (status == STATUS_OK && merger != NULL && !merger_add(merger, *sum, &err)) {
            say("cannot merge %s: %s", runs->sides[side].items[i].name, err.message);
            status = STATUS_BAD_INPUT;
        }
        if (merger != NULL)
            profile_destroy(*sum);
    }
    if (merger != NULL)
        *sum = merger_finish(merger);
    return status;
}

static bool multiply(struct profile *profile, size_t factor, struct error *err)
{
    VEC_EACH (value, &profile->values)
        if (__builtin_mul_overflow(*value, factor, value))
            return error_set(err, "their values add up to more than 64 bits hold");
    return true;
}

static bool subtract(struct comparison *comparison, const struct comparison_request *request,
                     struct profile **sums, struct warnings *warnings, struct error *err)
{
    size_t bases = comparison->runs.sides[SIDE_BASE].count;
    size_t news = comparison->runs.sides[SIDE_NEW].count;
    bool is_averaged = (request->wants_means || bases != news) && !request->view.mean;
    /* Means over a common denominator, so that no sample is rounded. */
    size_t base_factor = is_averaged ? news : 1;
    size_t new_factor = is_averaged ? bases : 1;
    struct view_options options = request->view;
    options.divide_by *= (double)(base_factor * new_factor);
    struct diff_request wanted = {SUBTRACT_LABELLED, request->normalize, options.sample_index};
    struct diff_sampling sampling;
    struct profile *difference = NULL;
    if (multiply(sums[SIDE_BASE], base_factor, err) && multiply(sums[SIDE_NEW], new_factor, err))
        difference = diff_subtract(sums[SIDE_NEW], sums[SIDE_BASE], &wanted, &sampling, err);
    if (difference == NULL) {
        error_prefix(err, "cannot compare the two profiles");
        return false;
    }
    sampling.base_scale *= (double)base_factor;
    sampling.new_scale *= (double)new_factor;
    if (!view_adopt(&comparison->view, difference, &options, warnings, err))
        return false;
    comparison->means = runs_means(&comparison->runs, comparison->view.unit, request->normalize);
    diff_build(&comparison->diff, &comparison->view, &sampling);
    comparison->diff.means = &comparison->means;
    comparison->diff.is_averaged = is_averaged || request->view.mean;
    return true;
}

int comparison_open(struct comparison *comparison, const struct comparison_request *request,
                    struct warnings *warnings)
{
    *comparison = (struct comparison){0};
    struct profile *sums[SIDE_COUNT] = {0};
    int status = STATUS_OK;
    for (enum run_side side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
        status = load_side(&comparison->runs, side, request, &sums[side]);
    struct error err;
    if (status == STATUS_OK && !subtract(comparison, request, sums, warnings, &err)) {
        say("%s", err.message);
        status = STATUS_BAD_INPUT;
    }
    profile_destroy(sums[SIDE_BASE]);
    profile_destroy(sums[SIDE_NEW]);
    if (status != STATUS_OK)
        runs_free(&comparison->runs);
    return status;
}

void comparison_warn_of_lengths(const struct comparison *comparison)
{
    int64_t lengths[SIDE_COUNT];
    if (runs_differ_in_length(&comparison->runs, &comparison->means, &comparison->view, lengths))
        say("the base range lasts %s and the new one %s, so their totals differ for that alone; "
            "choose equal ranges, or compare shares with -normalize",
            text_duration(lengths[SIDE_BASE]).text, text_duration(lengths[SIDE_NEW]).text);
}

void comparison_close(struct comparison *comparison)
{
    diff_free(&comparison->diff);
    view_close(&comparison->view);
    runs_free(&comparison->runs);
}
