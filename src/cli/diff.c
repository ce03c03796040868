/* diff.c: `sonde diff`, which is also a regression gate. */
#include <math.h>
#include <string.h>

#include "cli/comparison.h"
#include "cli/output.h"
#include "report/print/print.h"

struct diff_options {
    double limit; /* A percentage; negative without a gate. */
    struct output_options output;
    struct view_options view;
    struct reading reading;
};

static bool set_limit(void *target, __attribute__((unused)) const struct option_spec *spec,
                      const char *value, struct error *err)
{
    char *end;
    double percent = strtod(value, &end);
    if (end == value || (*end != '\0' && strcmp(end, "%") != 0) || !isfinite(percent) ||
        percent < 0)
        return error_set(err, "'%s' is not a percentage such as 10%%", value);
    ((struct diff_options *)target)->limit = percent;
    return true;
}

static const struct option_group gate_options = {
    "Gate",
    (const struct option_spec[]){
        OPTION("fail-above", CALL, struct diff_options, limit, "PERCENT",
               "Status 3 if the total grew by more, 1 if that cannot be told", .set = set_limit),
        {0},
    },
};

static void warn_of_trouble(const struct run_set *runs)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        VEC_EACH (run, &runs->sides[side])
            if (run->trouble != NULL)
                say("%s %s, so it may not have done all its work", run->name, run->trouble);
}

static int show(const struct diff_options *asked, struct comparison *comparison)
{
    static const int statuses[] = {[GATE_PASSED] = STATUS_OK,
                                   [GATE_FAILED] = STATUS_GATE_FAILED,
                                   [GATE_UNDECIDED] = STATUS_BAD_INPUT,
                                   [GATE_UNSOUND] = STATUS_BAD_INPUT};
    struct diff diff = comparison->diff;
    struct gate gate = {0};
    if (asked->limit >= 0) {
        gate = gate_judge(&comparison->runs, &comparison->means, &comparison->view, asked->limit);
        diff.gate = &gate;
    }
    struct text_output printed = {.color = output_wants_color(asked->output.path)};
    (asked->output.format == FORMAT_JSON ? print_diff_json : print_diff)(&printed, &diff);
    int status = output_finish(&printed.text, asked->output.path);
    bool has_one_each = diff.means->count[SIDE_BASE] + diff.means->count[SIDE_NEW] == SIDE_COUNT;
    bool is_decided = gate.verdict == GATE_PASSED || gate.verdict == GATE_FAILED;
    comparison_warn_of_lengths(comparison);
    if (diff.gate != NULL && is_decided && has_one_each)
        say("one run a side cannot show how much runs vary; give several: " GATE_SEVERAL_RUNS);
    if (diff.gate != NULL)
        say("%s", gate.message);
    else
        warn_of_trouble(&comparison->runs);
    free(gate.message);
    return status == STATUS_OK ? statuses[gate.verdict] : status;
}

static int compare(struct diff_options *asked, const struct arguments *args)
{
    struct reading *reading = &asked->reading;
    struct error err;
    if (!view_options_check(&asked->view, &err) ||
        !reading_spares(reading, args, asked->output.path, &err))
        return arguments_reject(args, "%s", err.message);
    const char *const *operands = (const char *const *)args->operands;
    struct comparison_request request = {
        .sides = {comparison_bases(reading), {operands, args->count}},
        .view = asked->view,
        .normalize = reading->normalize,
        .wants_means = asked->limit >= 0,
    };
    reading->normalize = false;
    int status = reading_prepare(reading, args);
    if (status != STATUS_OK)
        return status;
    request.source = reading->source;
    if (request.sides[SIDE_BASE].count == 0) {
        if (args->count != 2 && (args->count != 3 || !source_is_binary(operands[0])))
            return arguments_reject(args, "name two profiles: the base, then the new one; for "
                                          "several runs, give each base with -base");
        if (args->count == 3)
            request.source.binary = operands[0];
        request.sides[SIDE_BASE] = (struct source_list){operands + args->count - 2, 1};
        request.sides[SIDE_NEW] = (struct source_list){operands + args->count - 1, 1};
    }
    struct comparison comparison;
    struct warnings warnings = {0};
    status = comparison_open(&comparison, &request, &warnings);
    warnings_say(&warnings);
    if (status != STATUS_OK)
        return status;
    status = show(asked, &comparison);
    comparison_close(&comparison);
    return status;
}

static int run_diff(int argc, char **argv)
{
    struct diff_options request = {.limit = -1, .view = view_options_default()};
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
                   "Two ranges of one recording compare too: sonde diff run@0s..1m run@-1m..\n"
                   "For several runs on each side, give each base with --base.\n"
                   "The gate passes only if the growth is shown to be under the limit.",
        .groups = {&gate_options, &output_option_group, &view_display_group, &view_filter_group,
                   &view_path_group, &reading_option_group},
        .run = run_diff)
