#include "report/print/page.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "profile/units.h"
#include "report/paths.h"

#define DRAIN_SIZE ((size_t)64 << 10)
#define LONGEST_FILTER 80

void page_style(struct page *page, enum style style)
{
    static const char *const codes[] = {"0", "1", "2", "33", "31", "36"};
    if (page->color)
        buffer_printf(&page->text, "\033[%sm", codes[style]);
}

enum style page_heat(int64_t value, int64_t total)
{
    double share = total != 0 ? fabs((double)value / (double)total) : 0;
    if (share < 0.02)
        return STYLE_PLAIN;
    if (value < 0)
        return STYLE_COOL;
    return share < 0.1 ? STYLE_WARM : STYLE_HOT;
}

void page_line(struct page *page, const char *format, ...)
{
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    text_put_printable(&page->text, buffer_text(&line));
    buffer_putc(&page->text, '\n');
    buffer_free(&line);
}

size_t page_width(const char *text)
{
    struct buffer printable = {0};
    text_put_printable(&printable, text);
    size_t width = 0;
    for (size_t i = 0; i < printable.size; i++)
        width += (printable.data[i] & 0xc0) != 0x80;
    buffer_free(&printable);
    return width;
}

size_t page_put_right(struct page *page, const char *text, size_t width)
{
    size_t used = page_width(text);
    for (; used < width; used++)
        buffer_putc(&page->text, ' ');
    text_put_printable(&page->text, text);
    return used;
}

void page_put_heading(struct page *page, const char *heading)
{
    page_style(page, STYLE_HEADING);
    buffer_puts(&page->text, heading);
    page_style(page, STYLE_PLAIN);
    buffer_putc(&page->text, '\n');
}

bool page_continue(struct page *page)
{
    return page->drain == NULL || page->text.size < DRAIN_SIZE || page->drain(page);
}

struct short_text page_percent(int64_t value, int64_t total)
{
    double percent = total != 0 ? fabs((double)value / (double)total) * 100 : 0;
    struct short_text result = {"  100%"};
    if (percent < 99.95 || percent > 100.05)
        snprintf(result.text, sizeof result.text, percent >= 1 ? "%5.2f%%" : "%5.2g%%", percent);
    return result;
}

struct short_text page_share(int64_t value, int64_t total)
{
    struct short_text padded = page_percent(value, total);
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%s", padded.text + strspn(padded.text, " "));
    return result;
}

void page_put_time(struct page *page, int64_t time_ns)
{
    time_t seconds = time_ns / NS_PER_S;
    struct tm local;
    char text[64];
    if (time_ns != 0 && localtime_r(&seconds, &local) &&
        strftime(text, sizeof text, "%F %T %Z", &local) > 0)
        page_line(page, "Time: %s", text);
}

static void put_duration(struct page *page, const struct view *view, const char *unit)
{
    int64_t duration = view->profile->duration_ns;
    double busy_ns = (double)view->total * unit_ratio(view->unit, "ns");
    struct buffer load = {0};
    if (busy_ns != 0 && fabs(busy_ns) < 0x1p63)
        buffer_printf(&load, "(%s)", page_percent((int64_t)busy_ns, duration).text);
    page_line(page, "Duration: %s, Total samples = %s %s", unit_label(duration, "ns", "auto").text,
              view_label(view, view->total, unit).text, buffer_text(&load));
    buffer_free(&load);
}

void page_put_profile(struct page *page, const struct view *view, const char *unit)
{
    const struct profile *profile = view->profile;
    const struct profile_mapping *program = profile->mappings.items;
    if (profile->mappings.count > 0 && program->file != 0)
        page_line(page, "File: %s", path_base(profile_text(profile, program->file)));
    if (profile->mappings.count > 0 && program->build_id != 0)
        page_line(page, "Build ID: %s", profile_text(profile, program->build_id));
    VEC_EACH (comment, &profile->comments)
        if (*profile_text(profile, *comment) != '#')
            page_line(page, "%s", profile_text(profile, *comment));
    if (*view->type != '\0' || view->options.mean)
        page_line(page, "Type: %s%s", view->options.mean ? "mean_" : "", view->type);
    if (profile->doc_url != 0)
        page_line(page, "Doc: %s", profile_text(profile, profile->doc_url));
    page_put_time(page, profile->time_ns);
    if (profile->duration_ns != 0)
        put_duration(page, view, unit);
}

void page_put_filters(struct page *page, const struct view *view, const char *unit)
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
                page_line(page, "Active filters:");
            page_line(page, "   %.*s%s", LONGEST_FILTER, buffer_text(&filter),
                      filter.size > LONGEST_FILTER ? "…" : "");
            any = true;
        }
        buffer_free(&filter);
    }
    if (view->options.fold_runtime)
        page_line(page, "Folded runtime frames into their callers for %s, %s of the profile",
                  view_label(view, view->fold.folded, unit).text,
                  page_share(view->fold.folded, view->fold.total).text);
}

static void put_dropped(struct page *page, const struct graph *graph, size_t count, bool edges)
{
    double fraction = edges ? graph->edgefraction : graph->nodefraction;
    double limit = fmin(fabs((double)graph->view->total * fraction), 0x1.fp62);
    if (count > 0)
        page_line(page, "Dropped %zu %s%s (%s <= %s)", count, edges ? "edge" : "node",
                  count > 1 ? "s" : "", edges ? "freq" : "cum",
                  view_label(graph->view, (int64_t)limit, graph->unit).text);
}

void page_put_legend(struct page *page, const struct graph *graph, bool with_edges)
{
    const struct view *view = graph->view;
    if (!view->options.compact_labels || with_edges)
        page_put_profile(page, view, graph->unit);
    page_put_filters(page, view, graph->unit);
    int64_t shown = 0;
    for (size_t i = 0; i < graph->shown; i++)
        shown += graph->nodes.items[i].flat;
    page_line(page, "Showing nodes accounting for %s, %s of %s total",
              view_label(view, shown, graph->unit).text, page_share(shown, view->total).text,
              view_label(view, view->total, graph->unit).text);
    if (view->total == 0)
        return;
    put_dropped(page, graph, graph->dropped_nodes, false);
    if (with_edges)
        put_dropped(page, graph, graph->dropped_edges, true);
    if (graph->shown > 0 && graph->shown < graph->candidates)
        page_line(page, "Showing top %zu nodes out of %zu", graph->shown, graph->candidates);
}

struct json page_begin_json(struct page *page, const struct view *view)
{
    struct json json = {.out = &page->text};
    json_begin_object(&json, NULL);
    json_string(&json, "sample_type", view->type);
    json_string(&json, "unit", view->unit);
    json_int(&json, "total", view_scale(view, view->total));
    if (view->options.fold_runtime)
        json_int(&json, "folded", view_scale(view, view->fold.folded));
    return json;
}

void page_end_json(struct json *json)
{
    json_end_object(json);
    buffer_putc(json->out, '\n');
}

void page_put_json_frame(struct json *json, const struct view *view, const struct frame *frame)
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
