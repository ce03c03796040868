#include "report/findings/changes.h"

#include <math.h>
#include <string.h>

#include "report/findings/findings_builder.h"
#include "report/print/diff.h"

/* Among hundreds of functions, some pass two standard deviations by chance. This asks for three. */
#define NOISE_FACTOR 1.5
#define SMALLEST_SHARE 0.01

static bool stands_out(const struct diff *diff, const struct diff_row *row)
{
    double size = fabs((double)change_size(&row->flat));
    double smaller = fmin((double)row->flat.before, (double)row->flat.after);
    double runs = fmin((double)diff->means->count[SIDE_BASE], (double)diff->means->count[SIDE_NEW]);
    return size > NOISE_FACTOR * (double)row->flat.noise &&
           size > smaller * runs_relative_margin(diff->means) * sqrt(2 / runs) &&
           size >= SMALLEST_SHARE * fmax((double)diff->total.before, (double)diff->total.after);
}

static const char *title_of(const struct change_section *section)
{
    return section->topic.title != NULL ? section->topic.title : section->diff->view->type;
}

/* Sentences on what makes the runs unfit to compare. */
static struct warnings alerts_of(const struct changes *changes)
{
    struct warnings alerts = {0};
    for (size_t i = 0; i < changes->count; i++) {
        for (size_t side = 0; side < SIDE_COUNT; side++) {
            VEC_EACH (run, &changes->sections[i].runs->sides[side]) {
                if (run->trouble != NULL)
                    warnings_add_once(&alerts, "%s %s, so it may not have done all its work",
                                      run->name, run->trouble);
                else if (run->flaw != NULL && run->whole != 0)
                    warnings_add_once(&alerts, "%s %s", run->name, run->flaw);
            }
        }
    }
    return alerts;
}

/* A run whose profile is empty only because Sonde was not looking, or NULL. */
static const struct measured_run *unrecorded_run(const struct change_section *section)
{
    for (size_t side = 0; side < SIDE_COUNT && !section->diff->means->is_exact; side++)
        VEC_EACH (run, &section->runs->sides[side])
            if (run->flaw != NULL && run->whole == 0)
                return run;
    return NULL;
}

static void put_rows(struct text_output *output, const struct diff *diff, size_t limit)
{
    const struct view *view = diff->view;
    size_t count = 0;
    VEC_EACH (row, &diff->rows) {
        if (!stands_out(diff, row) || count++ >= limit)
            continue;
        int64_t size = view_scale(view, change_size(&row->flat));
        char *amount =
            xasprintf("%c%s", size > 0 ? '+' : '-', finding_amount(llabs(size), view->unit).text);
        text_output_style(output, size > 0 ? STYLE_HOT : STYLE_COOL);
        text_output_right(output, amount, 12);
        text_output_style(output, STYLE_PLAIN);
        text_output_line(output, " %8s  %s", print_growth(&row->flat).text, row->frame->name);
        free(amount);
    }
    struct change total = diff_mean_change(diff);
    if (count > limit)
        text_output_line(output, "%12s  %zu more", "and", count - limit);
    else if (count == 0 && !change_is_noise(&total))
        text_output_line(
            output, "%14sno one function changed by more than noise; longer runs show more", "");
}

static void put_section(struct text_output *output, const struct change_section *section,
                        size_t row_count)
{
    const struct diff *diff = section->diff;
    const struct measured_run *unrecorded = unrecorded_run(section);
    struct change total = diff_mean_change(diff);
    if (unrecorded != NULL) {
        text_output_line(output, "%-13s not compared: %s has no samples", title_of(section),
                         unrecorded->name);
        return;
    }
    if (total.before == 0 && total.after == 0) {
        text_output_line(output, "%-13s none recorded on either side", title_of(section));
        return;
    }
    const char *remark = diff->means->is_exact ? "by the kernel's clocks" : section->topic.remark;
    text_output_line(output, "%-13s %s to %s (%s%s)%s%s", title_of(section),
                     finding_amount(total.before, diff->view->unit).text,
                     finding_amount(total.after, diff->view->unit).text, print_growth(&total).text,
                     change_is_noise(&total) ? ", within noise" : "", remark ? ", " : "",
                     remark ? remark : "");
    put_rows(output, diff, row_count);
}

/* The command for the section whose change is the surest. Release with free(). */
static char *next_command(const struct changes *changes)
{
    const struct change_section *chosen = changes->sections;
    double best = 1;
    for (size_t i = 0; i < changes->count; i++) {
        struct change total = diff_mean_change(changes->sections[i].diff);
        double certainty = fabs((double)change_size(&total)) /
                           ((double)total.noise + SMALLEST_SHARE * fabs((double)total.before) + 1);
        if (certainty > best && unrecorded_run(&changes->sections[i]) == NULL) {
            best = certainty;
            chosen = &changes->sections[i];
        }
    }
    struct buffer text = {0};
    buffer_puts(&text, "sonde diff -cum");
    if (chosen->topic.profile != NULL && strcmp(chosen->topic.profile, "cpu") != 0) {
        buffer_puts(&text, " --profile ");
        text_put_shell_word(&text, chosen->topic.profile);
    }
    char *command = xasprintf("%s%s", buffer_text(&text), changes->operands);
    buffer_free(&text);
    return command;
}

void print_changes(struct text_output *output, const struct changes *changes)
{
    const struct run_set *runs = changes->sections->runs;
    size_t bases = runs->sides[SIDE_BASE].count;
    size_t news = runs->sides[SIDE_NEW].count;
    const char *scaled = changes->sections->diff->means->is_share ? ", normalized" : "";
    if (bases + news == SIDE_COUNT)
        text_output_line(output, "From %s to %s%s: one run a side, so noise covers only sampling",
                         runs->sides[SIDE_BASE].items->name, runs->sides[SIDE_NEW].items->name,
                         scaled);
    else
        text_output_line(output, "The means of %zu base and %zu new runs%s", bases, news, scaled);
    buffer_putc(&output->text, '\n');
    struct warnings alerts = alerts_of(changes);
    VEC_EACH (line, &alerts.lines)
        text_output_line(output, "%-13s %s", "Caution", *line);
    buffer_puts(&output->text, alerts.lines.count > 0 ? "\n" : "");
    warnings_free(&alerts);
    for (size_t i = 0; i < changes->count; i++)
        put_section(output, &changes->sections[i], changes->row_count);
    char *command = next_command(changes);
    buffer_putc(&output->text, '\n');
    text_output_line(output, "%-13s %s  # the callers behind the change", "Next", command);
    free(command);
}

static void put_json_section(struct json *json, const struct change_section *section, size_t left)
{
    const struct diff *diff = section->diff;
    json_begin_object(json, NULL);
    json_string(json, "id", section->topic.id);
    json_string(json, "sample_type", diff->view->type);
    json_string(json, "unit", diff->view->unit);
    print_means_json(json, diff);
    json_begin_array(json, "rows");
    VEC_EACH (row, &diff->rows) {
        if (left == 0 || !stands_out(diff, row))
            continue;
        left--;
        json_begin_object(json, NULL);
        json_string(json, "name", row->frame->name);
        json_int(json, "base", view_scale(diff->view, row->flat.before));
        json_int(json, "new", view_scale(diff->view, row->flat.after));
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void print_changes_json(struct text_output *output, const struct changes *changes)
{
    struct json json = {.out = &output->text};
    json_begin_object(&json, NULL);
    json_begin_array(&json, "cautions");
    struct warnings alerts = alerts_of(changes);
    VEC_EACH (line, &alerts.lines)
        json_string(&json, NULL, *line);
    warnings_free(&alerts);
    json_end_array(&json);
    json_begin_array(&json, "changes");
    for (size_t i = 0; i < changes->count; i++)
        if (unrecorded_run(&changes->sections[i]) == NULL)
            put_json_section(&json, &changes->sections[i], changes->row_count);
    json_end_array(&json);
    text_output_end_json(&json);
}
