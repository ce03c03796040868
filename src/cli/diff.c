/* diff.c: `sonde diff`, which is also a regression gate. */
#include "report/diff.h"

#include <math.h>
#include <string.h>

#include "cli/output.h"
#include "cli/reading.h"
#include "report/print/print.h"

struct comparison {
    double limit; /* A percentage; negative without a gate. */
    struct output_options output;
    struct view_options view;
    struct reading reading;
    bool normalize;
    struct diff_sampling sampling;
};

static bool set_limit(void *target, __attribute__((unused)) const struct option_spec *spec,
                      const char *value, struct error *err)
{
    char *end;
    double percent = strtod(value, &end);
    if (end == value || (*end != '\0' && strcmp(end, "%") != 0) || !isfinite(percent) ||
        percent < 0)
        return error_set(err, "'%s' is not a percentage such as 10%%", value);
    ((struct comparison *)target)->limit = percent;
    return true;
}

static const struct option_group gate_options = {
    "Gate",
    (const struct option_spec[]){
        OPTION("fail-above", CALL, struct comparison, limit, "PERCENT",
               "End with status 3 if the total grew by more, and beyond noise", .set = set_limit),
        {0},
    },
};

static struct profile *subtract(struct comparison *comparison, const struct profile *latest,
                                const struct profile *base)
{
    struct diff_request request = {SUBTRACT_LABELLED, comparison->normalize,
                                   comparison->view.sample_index};
    struct error err;
    struct profile *difference = diff_subtract(latest, base, &request, &comparison->sampling, &err);
    if (difference == NULL)
        say("cannot compare the two profiles: %s", err.message);
    return difference;
}

/* Loads the sides apart, as each has its own binary and its own sampling rate. */
static int load(struct comparison *comparison, const struct arguments *args,
                struct profile **difference)
{
    struct reading *reading = &comparison->reading;
    struct reading plain = {.source = reading->source};
    const text_list *named = reading->bases.count > 0 ? &reading->bases : &reading->diff_bases;
    struct source_list bases = {named->items, named->count};
    struct source_list sources = {(const char *const *)args->operands, args->count};
    if (bases.count == 0) {
        if (args->count != 2 && args->count != 3)
            return arguments_reject(args, "name two profiles: the base, then the new one");
        if (args->count == 3)
            plain.source.binary = args->operands[0];
        bases = (struct source_list){sources.names + args->count - 2, 1};
        sources = (struct source_list){sources.names + args->count - 1, 1};
    }
    struct profile *base = reading_load(&plain, bases);
    struct profile *latest = base ? reading_load(&plain, sources) : NULL;
    int status =
        latest ? reading_check_type(latest, comparison->view.sample_index) : STATUS_BAD_INPUT;
    if (status == STATUS_OK && (*difference = subtract(comparison, latest, base)) == NULL)
        status = STATUS_BAD_INPUT;
    profile_destroy(base);
    profile_destroy(latest);
    return status;
}

static int judge(const struct diff *diff, double limit)
{
    if (limit < 0 || !diff_exceeds(diff, limit))
        return STATUS_OK;
    say("%s grew from %s to %s: more than the %g%% allowed, and more than noise", diff->view->type,
        view_label(diff->view, diff->total.before, NULL).text,
        view_label(diff->view, diff->total.after, NULL).text, limit);
    return STATUS_GATE_FAILED;
}

static int show(const struct comparison *comparison, struct profile *difference)
{
    struct view view;
    struct warnings warnings = {0};
    struct error err;
    bool opened = view_adopt(&view, difference, &comparison->view, &warnings, &err);
    warnings_say(&warnings);
    if (!opened) {
        say("%s", err.message);
        return STATUS_BAD_INPUT;
    }
    struct diff diff;
    diff_build(&diff, &view, &comparison->sampling);
    struct text_output printed = {.color = output_wants_color(comparison->output.path)};
    (comparison->output.format == FORMAT_JSON ? print_diff_json : print_diff)(&printed, &diff);
    int status = output_finish(&printed.text, comparison->output.path);
    if (status == STATUS_OK)
        status = judge(&diff, comparison->limit);
    diff_free(&diff);
    view_close(&view);
    return status;
}

static int compare(struct comparison *comparison, const struct arguments *args)
{
    struct error err;
    if (!view_options_check(&comparison->view, &err) ||
        !reading_spares(&comparison->reading, args, comparison->output.path, &err))
        return arguments_reject(args, "%s", err.message);
    comparison->normalize = comparison->reading.normalize;
    comparison->reading.normalize = false;
    struct profile *difference = NULL;
    int status = reading_prepare(&comparison->reading, args);
    if (status == STATUS_OK)
        status = load(comparison, args, &difference);
    return status == STATUS_OK ? show(comparison, difference) : status;
}

static int run_diff(int argc, char **argv)
{
    struct comparison request = {.limit = -1, .view = view_options_default()};
    struct arguments args;
    void *targets[] = {&request,      &request.output, &request.view,
                       &request.view, &request.view,   &request.reading};
    int status =
        arguments_parse(&args, argc, argv, targets) ? compare(&request, &args) : args.status;
    reading_free(&request.reading);
    return status;
}

COMMAND(diff, .summary = "Show what grew and what shrank", .rank = 28,
        .usage = "[OPTION…] [BINARY] BASE NEW",
        .details = "Functions are matched by name, so the two may come from different builds.\n"
                   "A change of less than two standard deviations of sampling is marked as noise.\n"
                   "To merge several files on each side, give each base with --base.",
        .groups = {&gate_options, &output_option_group, &view_display_group, &view_filter_group,
                   &view_path_group, &reading_option_group},
        .run = run_diff)
