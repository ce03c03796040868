#include "report/print/text_output.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "profile/units.h"
#include "report/paths.h"

#define DRAIN_SIZE ((size_t)64 << 10)
#define LONGEST_FILTER 80

void text_output_style(struct text_output *output, enum style style)
{
    static const char *const codes[] = {"0", "1", "2", "33", "31", "36"};
    if (output->color)
        buffer_printf(&output->text, "\033[%sm", codes[style]);
}

enum style text_output_heat(int64_t value, int64_t total)
{
    double share = total != 0 ? fabs((double)value / (double)total) : 0;
    if (share < 0.02)
        return STYLE_PLAIN;
    if (value < 0)
        return STYLE_COOL;
    return share < 0.1 ? STYLE_WARM : STYLE_HOT;
}

void text_output_line(struct text_output *output, const char *format, ...)
{
    char *line = FORMAT_ARGUMENTS(format);
    text_put_printable(&output->text, line);
    buffer_putc(&output->text, '\n');
    free(line);
}

size_t text_output_width(const char *text)
{
    struct buffer printable = {0};
    text_put_printable(&printable, text);
    size_t width = 0;
    for (size_t i = 0; i < printable.size; i++)
        width += (printable.data[i] & 0xc0) != 0x80;
    buffer_free(&printable);
    return width;
}

size_t text_output_right(struct text_output *output, const char *text, size_t width)
{
    size_t used = text_output_width(text);
    for (; used < width; used++)
        buffer_putc(&output->text, ' ');
    text_put_printable(&output->text, text);
    return used;
}

void text_output_heading(struct text_output *output, const char *heading)
{
    text_output_style(output, STYLE_HEADING);
    buffer_puts(&output->text, heading);
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
}

bool text_output_continue(struct text_output *output)
{
    return output->drain == NULL || output->text.size < DRAIN_SIZE || output->drain(output);
}

struct short_text text_output_percent(int64_t value, int64_t total)
{
    double percent = total != 0 ? fabs((double)value / (double)total) * 100 : 0;
    struct short_text result = {"  100%"};
    if (percent < 99.95 || percent > 100.05)
        snprintf(result.text, sizeof result.text, percent >= 1 ? "%5.2f%%" : "%5.2g%%", percent);
    return result;
}

struct short_text text_output_share(int64_t value, int64_t total)
{
    struct short_text padded = text_output_percent(value, total);
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%s", padded.text + strspn(padded.text, " "));
    return result;
}

void text_output_time(struct text_output *output, int64_t time_ns)
{
    time_t seconds = time_ns / NS_PER_S;
    struct tm local;
    char text[64];
    if (time_ns != 0 && localtime_r(&seconds, &local) &&
        strftime(text, sizeof text, "%F %T %Z", &local) > 0)
        text_output_line(output, "Time: %s", text);
}

static void put_duration(struct text_output *output, const struct view *view, const char *unit)
{
    int64_t duration = view->profile->duration_ns;
    double busy_ns = (double)view->total * unit_ratio(view->unit, "ns");
    struct buffer load = {0};
    if (busy_ns != 0 && fabs(busy_ns) < 0x1p63)
        buffer_printf(&load, "(%s)", text_output_percent((int64_t)busy_ns, duration).text);
    text_output_line(output, "Duration: %s, Total samples = %s %s",
                     unit_label(duration, "ns", "auto").text,
                     view_label(view, view->total, unit).text, buffer_text(&load));
    buffer_free(&load);
}

void text_output_profile(struct text_output *output, const struct view *view, const char *unit)
{
    const struct profile *profile = view->profile;
    const struct profile_mapping *program = profile->mappings.items;
    if (profile->mappings.count > 0 && program->file != 0)
        text_output_line(output, "File: %s", path_base(profile_text(profile, program->file)));
    if (profile->mappings.count > 0 && program->build_id != 0)
        text_output_line(output, "Build ID: %s", profile_text(profile, program->build_id));
    VEC_EACH (comment, &profile->comments)
        if (*profile_text(profile, *comment) != '#')
            text_output_line(output, "%s", profile_text(profile, *comment));
    if (*view->type != '\0' || view->options.mean)
        text_output_line(output, "Type: %s%s", view->options.mean ? "mean_" : "", view->type);
    if (profile->doc_url != 0)
        text_output_line(output, "Doc: %s", profile_text(profile, profile->doc_url));
    text_output_time(output, profile->time_ns);
    if (profile->duration_ns != 0)
        put_duration(output, view, unit);
}

void text_output_filters(struct text_output *output, const struct view *view, const char *unit)
{
    static const char *const names[] = {"focus",    "ignore",    "hide",    "show",   "show_from",
                                        "tagfocus", "tagignore", "tagshow", "taghide"};
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct buffer filter = {0};
        buffer_printf(&filter, "%s=", names[i]);
        option_put_value(&filter, option_find(&view_filter_group, names[i]), &view->options);
        if (filter.size > strlen(names[i]) + 1) {
            if (!any)
                text_output_line(output, "Active filters:");
            text_output_line(output, "   %.*s%s", LONGEST_FILTER, buffer_text(&filter),
                             filter.size > LONGEST_FILTER ? "…" : "");
            any = true;
        }
        buffer_free(&filter);
    }
    if (view->options.fold_runtime)
        text_output_line(output,
                         "Folded runtime frames into their callers for %s, %s of the profile",
                         view_label(view, view->fold.folded, unit).text,
                         text_output_share(view->fold.folded, view->fold.total).text);
}

static void put_dropped(struct text_output *output, const struct graph *graph, size_t count,
                        bool edges)
{
    double fraction = edges ? graph->edgefraction : graph->nodefraction;
    double limit = fmin(fabs((double)graph->view->total * fraction), 0x1.fp62);
    if (count > 0)
        text_output_line(output, "Dropped %zu %s%s (%s <= %s)", count, edges ? "edge" : "node",
                         count > 1 ? "s" : "", edges ? "freq" : "cum",
                         view_label(graph->view, (int64_t)limit, graph->unit).text);
}

void text_output_legend(struct text_output *output, const struct graph *graph, bool with_edges)
{
    const struct view *view = graph->view;
    if (!view->options.compact_labels || with_edges)
        text_output_profile(output, view, graph->unit);
    text_output_filters(output, view, graph->unit);
    int64_t shown = 0;
    for (size_t i = 0; i < graph->shown; i++)
        shown += graph->nodes.items[i].flat;
    text_output_line(output, "Showing nodes accounting for %s, %s of %s total",
                     view_label(view, shown, graph->unit).text,
                     text_output_share(shown, view->total).text,
                     view_label(view, view->total, graph->unit).text);
    if (view->total == 0)
        return;
    put_dropped(output, graph, graph->dropped_nodes, false);
    if (with_edges)
        put_dropped(output, graph, graph->dropped_edges, true);
    if (graph->shown > 0 && graph->shown < graph->candidates)
        text_output_line(output, "Showing top %zu nodes out of %zu", graph->shown,
                         graph->candidates);
}

struct json text_output_begin_json(struct text_output *output, const struct view *view)
{
    struct json json = {.out = &output->text};
    json_begin_object(&json, NULL);
    json_string(&json, "sample_type", view->type);
    json_string(&json, "unit", view->unit);
    json_int(&json, "total", view_scale(view, view->total));
    if (view->options.fold_runtime)
        json_int(&json, "folded", view_scale(view, view->fold.folded));
    return json;
}

void text_output_end_json(struct json *json)
{
    json_end_object(json);
    buffer_putc(json->out, '\n');
}

void text_output_json_frame(struct json *json, const struct view *view, const struct frame *frame)
{
    enum granularity granularity = view->options.granularity;
    json_string(json, "name", frame->name);
    if (granularity == GRANULARITY_FILEFUNCTIONS || granularity >= GRANULARITY_LINES) {
        json_string(json, "function", frame->function);
        json_string(json, "file", frame->file);
    }
    if (granularity >= GRANULARITY_LINES)
        json_int(json, "line", frame->line);
    if (granularity == GRANULARITY_ADDRESSES) {
        struct short_text address;
        snprintf(address.text, sizeof address.text, "0x%" PRIx64, frame->address);
        json_string(json, "address", address.text);
    }
}
