/* diff.c: what grew and what shrank. */
#include <math.h>
#include <stdio.h>

#include "profile/units.h"
#include "report/print/diff.h"
#include "report/print/print.h"

#define DEFAULT_ROWS 10 /* In each direction. */

static struct short_text signed_label(const struct view *view, int64_t value)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%s%.30s", value > 0 ? "+" : "",
             view_label(view, value, NULL).text);
    return result;
}

struct short_text print_growth(const struct change *change)
{
    if (change->before == 0)
        return change->after != 0 ? (struct short_text){"new"} : (struct short_text){"0%"};
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%+.1f%%",
             100 * (double)change_size(change) / fabs((double)change->before));
    return result;
}

static size_t row_limit(const struct view *view, size_t by_default)
{
    const struct view_options *options = &view->options;
    if (options->trim && options->nodecount == VIEW_DEFAULT)
        return by_default;
    return options->trim && options->nodecount > 0 ? (size_t)options->nodecount : SIZE_MAX;
}

/* Below -nodefraction of the base. */
static bool is_trifling(const struct diff *diff, const struct change *change)
{
    const struct view_options *options = &diff->view->options;
    return options->trim &&
           fabs((double)change_size(change)) < options->nodefraction * (double)diff->view->total;
}

static void put_row(struct text_output *output, const struct diff *diff, const struct diff_row *row)
{
    const struct view *view = diff->view;
    const struct change *change = diff_sorted_change(diff, row);
    const struct change *other = change == &row->flat ? &row->cum : &row->flat;
    enum style direction = change_size(change) > 0 ? STYLE_HOT : STYLE_COOL;
    text_output_style(output, change_is_noise(change) ? STYLE_FAINT : direction);
    buffer_printf(
        &output->text, "%10s %8s %10s %10s %10s  ", signed_label(view, change_size(change)).text,
        print_growth(change).text, view_label(view, change->before, NULL).text,
        view_label(view, change->after, NULL).text, signed_label(view, change_size(other)).text);
    text_put_printable(&output->text, row->frame->name);
    buffer_puts(&output->text, change_is_noise(change) ? " (within noise)" : "");
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
}

static void put_section(struct text_output *output, const struct diff *diff, int sign)
{
    size_t limit = row_limit(diff->view, DEFAULT_ROWS);
    size_t count = 0;
    size_t hidden = 0;
    size_t hidden_noise = 0;
    VEC_EACH (row, &diff->rows) {
        const struct change *change = diff_sorted_change(diff, row);
        if (COMPARE(change_size(change), 0) != sign)
            continue;
        if (count++ == 0) {
            buffer_putc(&output->text, '\n');
            text_output_heading(output, sign > 0 ? "Grew:" : "Shrank:");
            text_output_heading(output,
                                diff->view->options.sort == SORT_CUM
                                    ? "       cum   change       base        new       flat"
                                    : "      flat   change       base        new        cum");
        }
        if (count - hidden <= limit && !is_trifling(diff, change)) {
            put_row(output, diff, row);
        } else {
            hidden++;
            hidden_noise += change_is_noise(change);
        }
    }
    if (hidden > 0)
        text_output_line(output, "%10s %zu more, %zu of them within noise", "and", hidden,
                         hidden_noise);
    if (count == 0)
        buffer_printf(&output->text, "\nNothing %s.\n", sign > 0 ? "grew" : "shrank");
}

/* What the runs tell that their merged samples do not. */
static void put_means(struct text_output *output, const struct diff *diff)
{
    const struct run_means *means = diff->means;
    bool has_several = means->count[SIDE_BASE] + means->count[SIDE_NEW] > SIDE_COUNT;
    if (has_several)
        text_output_line(output, "Runs: %zu base and %zu new; the total and the rows are %s",
                         means->count[SIDE_BASE], means->count[SIDE_NEW],
                         diff->is_averaged ? "means" : "sums");
    if (!has_several && !means->is_exact)
        return;
    struct change change = diff_mean_change(diff);
    const char *from = diff->view->unit;
    const char *to = diff->view->options.filters.unit;
    struct buffer noise = {0};
    if (has_several)
        buffer_printf(&noise, "%s the ±%s that chance explains",
                      change_is_noise(&change) ? "within" : "beyond",
                      unit_label(change.noise, from, to).text);
    text_output_line(output, "%s: %s to %s (%s)%s, %s", has_several ? "Mean" : "Used",
                     unit_label(change.before, from, to).text,
                     unit_label(change.after, from, to).text, print_growth(&change).text,
                     means->is_exact ? " by the kernel's clocks" : "",
                     has_several ? buffer_text(&noise) : "in one run a side");
    buffer_free(&noise);
}

void print_diff(struct text_output *output, const struct diff *diff)
{
    const struct view *view = diff->view;
    const struct change *total = &diff->total;
    text_output_line(output, "Type: %s%s", view->options.mean ? "mean_" : "", view->type);
    text_output_filters(output, view, NULL);
    buffer_printf(&output->text, "Total: %s to %s, %s (%s)",
                  view_label(view, total->before, NULL).text,
                  view_label(view, total->after, NULL).text,
                  signed_label(view, change_size(total)).text, print_growth(total).text);
    if (total->noise > 0)
        buffer_printf(&output->text, ", %s ±%s that sampling explains",
                      change_is_noise(total) ? "within the" : "beyond the",
                      view_label(view, total->noise, NULL).text);
    buffer_putc(&output->text, '\n');
    if (diff->means != NULL)
        put_means(output, diff);
    put_section(output, diff, 1);
    if (!view->options.drop_negative)
        put_section(output, diff, -1);
}

static void put_json_change(struct json *json, const struct view *view, const char *key,
                            const struct change *change)
{
    json_begin_object(json, key);
    json_int(json, "base", view_scale(view, change->before));
    json_int(json, "new", view_scale(view, change->after));
    json_int(json, "change", view_scale(view, change_size(change)));
    json_int(json, "noise", view_scale(view, change->noise));
    json_bool(json, "within_noise", change_is_noise(change));
    json_end_object(json);
}

void print_means_json(struct json *json, const struct diff *diff)
{
    struct change change = diff_mean_change(diff);
    json_begin_object(json, "mean");
    json_int(json, "base", change.before);
    json_int(json, "new", change.after);
    json_int(json, "change", change_size(&change));
    json_int(json, "noise", change.noise);
    json_bool(json, "within_noise", change_is_noise(&change));
    json_bool(json, "exact", diff->means->is_exact);
    json_int(json, "base_runs", (int64_t)diff->means->count[SIDE_BASE]);
    json_int(json, "new_runs", (int64_t)diff->means->count[SIDE_NEW]);
    json_end_object(json);
}

static void put_json_gate(struct json *json, const struct gate *gate)
{
    static const char *const verdicts[] = {[GATE_PASSED] = "passed",
                                           [GATE_FAILED] = "failed",
                                           [GATE_UNDECIDED] = "undecided",
                                           [GATE_UNSOUND] = "unsound"};
    json_begin_object(json, "gate");
    json_string(json, "verdict", verdicts[gate->verdict]);
    json_string(json, "message", gate->message);
    json_end_object(json);
}

void print_diff_json(struct text_output *output, const struct diff *diff)
{
    const struct view *view = diff->view;
    struct json json = text_output_begin_json(output, view);
    put_json_change(&json, view, "total_detail", &diff->total);
    if (diff->means != NULL)
        print_means_json(&json, diff);
    if (diff->gate != NULL)
        put_json_gate(&json, diff->gate);
    json_begin_array(&json, "rows");
    size_t left = row_limit(view, SIZE_MAX);
    VEC_EACH (row, &diff->rows) {
        const struct change *change = diff_sorted_change(diff, row);
        bool changed = change_size(&row->flat) != 0 || change_size(&row->cum) != 0;
        if (!changed || left == 0 || is_trifling(diff, change) ||
            (view->options.drop_negative && change_size(change) < 0))
            continue;
        left--;
        json_begin_object(&json, NULL);
        text_output_json_frame(&json, view, row->frame);
        json_int(&json, "flat", view_scale(view, change_size(&row->flat)));
        json_int(&json, "cum", view_scale(view, change_size(&row->cum)));
        put_json_change(&json, view, "flat_detail", &row->flat);
        put_json_change(&json, view, "cum_detail", &row->cum);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
}
