#include "cli/watch/picture.h"

#include <inttypes.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "report/history/curve_row.h"
#include "report/print/text_output.h"

enum { TITLE_WIDTH = 10, VALUE_WIDTH = 11, TOP_WIDTH = 16, LEAST_CURVE = 8, WIDE_ENOUGH = 60 };
enum { ROOMY_LINES = 22, LINES_OF_A_CURVE = 3 };

struct watch_canvas {
    struct text_output printed;
    struct watch_layout layout; /* `lines` are those that are left. */
    const struct watch_snapshot *snapshot;
};

/* How many bytes of printable text fit. If not all do, it leaves a column for an ellipsis. */
static size_t fitting_bytes(const char *text, size_t columns)
{
    static locale_t utf8;
    if (utf8 == NULL)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    size_t fitting = 0;
    size_t used = 0;
    const char *at = text;
    while (*at != '\0' && used <= columns) {
        size_t length = MAX(text_character_length(at), 1);
        wchar_t character = 0;
        int width =
            mbrtowc(&character, at, length, &(mbstate_t){0}) == length ? wcwidth(character) : -1;
        used += width >= 0 ? width : 2; /* One that libc does not know may be wide. */
        at += length;
        fitting = used < columns ? (size_t)(at - text) : fitting;
    }
    uselocale(before);
    return used <= columns ? (size_t)(at - text) : fitting;
}

PRINTF_LIKE(3, 4)
static void put_line(struct watch_canvas *canvas, enum style style, const char *format, ...)
{
    if (canvas->layout.lines == 0)
        return;
    canvas->layout.lines--;
    struct buffer raw = {0};
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&raw, format, args);
    va_end(args);
    text_put_printable(&line, buffer_text(&raw));
    size_t fitting = fitting_bytes(buffer_text(&line), canvas->layout.columns);
    if (style != STYLE_PLAIN)
        text_output_style(&canvas->printed, style);
    buffer_put(&canvas->printed.text, line.data, fitting);
    buffer_puts(&canvas->printed.text, fitting < line.size ? "…" : "");
    if (style != STYLE_PLAIN)
        text_output_style(&canvas->printed, STYLE_PLAIN);
    buffer_putc(&canvas->printed.text, '\n');
    buffer_free(&raw);
    buffer_free(&line);
}

static void put_title(struct watch_canvas *canvas, struct watch_picture picture)
{
    const struct watch_snapshot *snapshot = canvas->snapshot;
    const struct metadata *metadata = &snapshot->metadata;
    if (snapshot->points.count == 0) {
        put_line(canvas, STYLE_HEADING, "%s", picture.source);
        return;
    }
    int64_t seconds = snapshot->window.to_ns / NS_PER_S;
    struct buffer who = {0};
    if (picture.only_pid != 0)
        buffer_printf(&who, "lists of pid %d, curves of all of", picture.only_pid);
    else
        buffer_printf(&who, "pid %" PRId64, metadata->pid);
    if (picture.only_pid == 0 && metadata->live_processes > 1)
        buffer_printf(&who, ", %" PRId64 " processes", metadata->live_processes);
    put_line(canvas, STYLE_HEADING, "%s  up %" PRId64 ":%02d:%02d  %s  %s", snapshot->clock.text,
             seconds / 3600, (int)(seconds / 60 % 60), (int)(seconds % 60), who.data,
             metadata->command != NULL ? metadata->command : picture.source);
    buffer_free(&who);
}

/* A column is a second, and the newest is at the right. */
static void put_curve(struct watch_canvas *canvas, enum curve curve)
{
    const history_points *points = &canvas->snapshot->points;
    const struct history_point *last = &points->items[points->count - 1];
    if (canvas->snapshot->absences[curve] != NULL) {
        put_line(canvas, STYLE_FAINT, "%-*s %s", TITLE_WIDTH, curve_title(curve),
                 canvas->snapshot->absences[curve]);
        return;
    }
    size_t columns = canvas->layout.columns;
    bool has_top = columns >= WIDE_ENOUGH;
    size_t taken = TITLE_WIDTH + VALUE_WIDTH + 1 + (has_top ? TOP_WIDTH : 0);
    struct buffer row = {0};
    if (columns >= taken + LEAST_CURVE) {
        size_t room = MIN(columns - taken, WATCH_CURVE_SECONDS);
        const struct history_point *first = last;
        while (first > points->items && last->to_ns - first[-1].from_ns <= (int64_t)room * NS_PER_S)
            first--;
        size_t width = MIN(MAX((size_t)((last->to_ns - first->from_ns) / NS_PER_S), 1), room);
        buffer_putc(&row, ' ');
        double top = curve_put_row(&row, first, last - first + 1, curve, width);
        if (has_top && top > 0)
            buffer_printf(&row, " max %s", curve_value_text(curve, top).text);
    }
    put_line(canvas, STYLE_PLAIN, "%-*s%*s%s", TITLE_WIDTH, curve_title(curve), VALUE_WIDTH,
             curve_value_text(curve, curve_value(last, curve)).text, buffer_text(&row));
    buffer_free(&row);
}

static void put_heading(struct watch_canvas *canvas, enum watch_topic topic)
{
    static const struct watch_wording {
        enum curve curve;
        const char *title, *of_total, *of_nothing;
    } wordings[WATCH_TOPICS] = {
        [WATCH_CPU] = {CURVE_CPU, "Hottest functions", "of CPU", "no CPU samples"},
        [WATCH_HEAP] = {CURVE_HEAP, "Growing allocation sites", "in all", "none"},
        [WATCH_LOCKS] = {CURVE_LOCK, "Worst locks, by holder", "of waiting", "no wait has ended"},
    };
    const struct watch_wording *wording = &wordings[topic];
    const struct watch_snapshot *snapshot = canvas->snapshot;
    const struct watch_table *table = &snapshot->tables[topic];
    const char *absence = snapshot->absences[wording->curve];
    double seconds = (double)(snapshot->window.to_ns - snapshot->window.from_ns) / NS_PER_S;
    struct buffer line = {0};
    buffer_printf(&line, "%s, last %.*f s: ", wording->title, seconds < 1 ? 2 : 0, seconds);
    if (table->rows.count == 0)
        buffer_puts(&line, absence != NULL ? absence : wording->of_nothing);
    else if (topic == WATCH_HEAP)
        buffer_printf(&line, "%c%s %s", table->total < 0 ? '-' : '+',
                      text_bytes(llabs(table->total)).text, wording->of_total);
    else
        buffer_printf(&line, "%s %s", text_duration(table->total).text, wording->of_total);
    put_line(canvas, STYLE_HEADING, "%s", buffer_text(&line));
    buffer_free(&line);
}

static void put_table(struct watch_canvas *canvas, enum watch_topic topic, size_t count)
{
    const struct watch_table *table = &canvas->snapshot->tables[topic];
    bool is_wide = canvas->layout.columns >= WIDE_ENOUGH;
    put_heading(canvas, topic);
    for (size_t i = 0; i < count; i++) {
        const struct watch_row *row = &table->rows.items[i];
        struct buffer value = {0};
        if (topic == WATCH_HEAP)
            buffer_printf(&value, "+%s", text_bytes(row->value).text);
        else if (is_wide)
            buffer_printf(&value, "%s %5.1f%%", text_duration(row->value).text,
                          100.0 * (double)row->value / (double)MAX(table->total, row->value));
        else
            buffer_puts(&value, text_duration(row->value).text);
        put_line(canvas, STYLE_PLAIN, "%*s  %s", is_wide ? 16 : 9, buffer_text(&value), row->name);
        buffer_free(&value);
    }
}

/* The tables take the lines in turn, so what one does not need goes to the others. */
static void share_lines(const struct watch_snapshot *snapshot, size_t lines, size_t *counts)
{
    for (size_t before = lines + 1; lines > 0 && lines < before;) {
        before = lines;
        for (int topic = 0; topic < WATCH_TOPICS && lines > 0; topic++) {
            bool wants = counts[topic] < snapshot->tables[topic].rows.count;
            counts[topic] += wants;
            lines -= wants;
        }
    }
}

static void put_body(struct watch_canvas *canvas)
{
    const struct warnings *warnings = &canvas->snapshot->metadata.warnings;
    bool is_roomy = canvas->layout.lines >= ROOMY_LINES;
    if (warnings->lines.count > 0 && canvas->layout.lines > CURVE_COUNT)
        put_line(canvas, STYLE_WARM, "Warning%s: %s",
                 warnings->lines.count > 1 ? " (`sonde report` has more)" : "",
                 warnings->lines.items[0]);
    size_t curves = MIN((canvas->layout.lines + 1) / LINES_OF_A_CURVE, CURVE_COUNT);
    for (size_t curve = 0; curve < curves; curve++)
        put_curve(canvas, curve);
    /* On a very short screen, a heading with a row is worth more than several without. */
    size_t topics = MIN((canvas->layout.lines + 1) / 2, WATCH_TOPICS);
    size_t counts[WATCH_TOPICS] = {0};
    share_lines(canvas->snapshot, canvas->layout.lines - topics * (1 + is_roomy), counts);
    for (size_t topic = 0; topic < topics; topic++) {
        if (is_roomy)
            put_line(canvas, STYLE_PLAIN, "%s", "");
        put_table(canvas, topic, counts[topic]);
    }
}

void watch_picture_put(struct buffer *out, struct watch_picture picture, struct watch_layout layout)
{
    struct watch_canvas canvas = {{.text = *out, .color = layout.color}, layout, picture.snapshot};
    bool has_status = picture.status != NULL && layout.lines > (picture.is_trouble ? 0 : 4);
    canvas.layout.lines -= has_status;
    put_title(&canvas, picture);
    if (picture.snapshot->points.count > 0)
        put_body(&canvas);
    else
        put_line(&canvas, STYLE_PLAIN, "%s", "Nothing has been recorded yet.");
    canvas.layout.lines = has_status;
    if (has_status)
        put_line(&canvas, picture.is_trouble ? STYLE_HOT : STYLE_FAINT, "%s", picture.status);
    *out = canvas.printed.text;
}
