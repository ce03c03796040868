#include <unistd.h>

#include "cli/comparison.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "cli/summary.h"
#include "load/source_live.h"
#include "report/findings/changes.h"

struct report_options {
    bool all, fold_runtime;
};

static const struct option_group report_option_group = {
    "Report",
    (const struct option_spec[]){
        OPTION("all", FLAG, struct report_options, all, NULL, "Show more than fits one screen"),
        OPTION("fold_runtime", FLAG, struct report_options, fold_runtime, NULL,
               "Charge allocator, lock and runtime internals to their callers (on)"),
        {0},
    },
};

static int write_findings(const struct findings *findings, const struct report_options *asked,
                          const struct output_options *output)
{
    struct text_output printed = {.color = output_wants_color(output->path)};
    if (output->format == FORMAT_JSON) {
        findings_put_json(&(struct json){.out = &printed.text}, NULL, findings);
        buffer_putc(&printed.text, '\n');
    } else {
        struct findings_layout layout =
            summary_layout(output_is_stdout(output->path) ? STDOUT_FILENO : -1);
        layout.lines = asked->all ? 0 : layout.lines;
        findings_print(&printed, findings, layout);
    }
    return output_finish(&printed.text, output->path);
}

/* What is compared in two recordings. */
static const struct change_topic recording_topics[] = {
    {"cpu", "CPU", "cpu", NULL},
    {"heap", "Live heap", "heap", NULL},
    {"peak", "Peak heap", "peak", NULL},
    {"allocs", "Allocated", "allocs", NULL},
    {"locks", "Locks", "mutex", "by holder"},
    {"waits", "Waiting", "block", "idle time included"},
};

/* Whether every source is a recording that has this profile. */
static bool all_have(const struct comparison_request *request, const char *profile)
{
    bool found = true;
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; found && i < request->sides[side].count; i++) {
            const char *name = request->sides[side].names[i];
            char *path = xasprintf("%s/%s.pb.gz", name, profile);
            found = source_is_process(name) || reading_is_from_history(name, &request->source) ||
                    access(path, F_OK) == 0;
            free(path);
        }
    }
    return found;
}

/* The sources as `sonde diff` takes them. Release with free(). */
static char *diff_operands(const struct comparison_request *request)
{
    struct buffer text = {0};
    bool has_several = request->sides[SIDE_BASE].count + request->sides[SIDE_NEW].count > 2;
    buffer_puts(&text, request->normalize ? " -normalize " : " ");
    summary_put_range_options(&text, request->source.range);
    text.size--;
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < request->sides[side].count; i++) {
            buffer_puts(&text, has_several && side == SIDE_BASE ? " -base " : " ");
            summary_put_source(&text, request->sides[side].names[i]);
        }
    }
    char *operands = xstrdup(buffer_text(&text));
    buffer_free(&text);
    return operands;
}

static int report_changes(struct source_list sources, const struct reading *reading,
                          const struct report_options *asked, const struct output_options *output)
{
    enum { MOST = COUNT_OF(recording_topics), SCREEN_ROWS = 4 };
    struct comparison_request request = {.sides = {comparison_bases(reading), sources},
                                         .source = reading->source,
                                         .view = view_options_default(),
                                         .normalize = reading->normalize,
                                         .wants_means = true};
    request.view.fold_runtime = asked->fold_runtime;
    struct change_section sections[MOST];
    size_t count = 0;
    for (size_t i = 0; reading->source.profile_name == NULL && i < MOST; i++)
        if (all_have(&request, recording_topics[i].profile))
            sections[count++].topic = recording_topics[i];
    if (count == 0)
        sections[count++].topic =
            (struct change_topic){.id = "profile", .profile = reading->source.profile_name};

    struct comparison comparisons[MOST];
    size_t opened = 0;
    int status = STATUS_OK;
    while (status == STATUS_OK && opened < count) {
        struct change_section *section = &sections[opened];
        struct warnings of_empty_profiles = {0};
        request.source.profile_name = section->topic.profile;
        status = comparison_open(&comparisons[opened], &request, &of_empty_profiles);
        warnings_free(&of_empty_profiles);
        request.source.seconds = 0; /* Only CPU time, which is first, is watched for a while. */
        section->diff = &comparisons[opened].diff;
        section->runs = &comparisons[opened].runs;
        opened += status == STATUS_OK;
    }
    if (status == STATUS_OK) {
        comparison_warn_of_lengths(&comparisons[0]);
        char *operands = diff_operands(&request);
        struct changes changes = {sections, count, operands,
                                  asked->all ? SUMMARY_ALL_ROWS : SCREEN_ROWS};
        struct text_output printed = {.color = output_wants_color(output->path)};
        (output->format == FORMAT_JSON ? print_changes_json : print_changes)(&printed, &changes);
        status = output_finish(&printed.text, output->path);
        free(operands);
    }
    while (opened > 0)
        comparison_close(&comparisons[--opened]);
    return status;
}

static int report(const struct arguments *args, const struct report_options *asked,
                  struct reading *reading, const struct output_options *output)
{
    int status = reading_prepare(reading, args);
    if (status != STATUS_OK)
        return status;
    struct error err;
    if (!reading_spares(reading, args, output->path, &err))
        return arguments_reject(args, "%s", err.message);

    struct source_list sources = {(const char *const *)args->operands, (size_t)args->count};
    if (comparison_bases(reading).count > 0)
        return report_changes(sources, reading, asked, output);
    struct findings_options options = {.row_count = asked->all ? SUMMARY_ALL_ROWS : SUMMARY_ROWS,
                                       .keep_runtime = !asked->fold_runtime};
    struct findings findings = {0};
    struct warnings warnings = {0};
    bool ok = summary_load(&findings, sources, &reading->source, options, &warnings, &err);
    warnings_say(&warnings);
    if (!ok)
        say("%s", err.message);
    status = ok ? write_findings(&findings, asked, output) : STATUS_BAD_INPUT;
    findings_free(&findings);
    return status;
}

static int run_report(int argc, char **argv)
{
    struct report_options asked = {.fold_runtime = true};
    struct reading reading = {0};
    struct output_options output = {0};
    struct arguments args;
    int status = arguments_parse(&args, argc, argv, (void *[]){&asked, &reading, &output})
                     ? report(&args, &asked, &reading, &output)
                     : args.status;
    reading_free(&reading);
    return status;
}

COMMAND(report, .summary = "Show a recording's findings on one screen", .rank = 15,
        .usage = "[OPTION…] SOURCE…",
        .details = "Trouble comes first, such as a deadlock. Then come the hot functions, the "
                   "largest allocations, the worst locks with their holders and waiters, what "
                   "limits these results, and the next command to type.\n\n"
                   "A recording folder, pid:N or a server's address gives all of that. A file or "
                   "the URL of one profile, from any tool, gives what that profile shows.\n\n"
                   "With SOURCE@FROM..TO, the findings are of that time; see `sonde help history`. "
                   "With --base, it says what changed in each of them since that recording.",
        .groups = {&report_option_group, &reading_option_group, &output_option_group},
        .run = run_report)
