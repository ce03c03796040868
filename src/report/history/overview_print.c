#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "report/findings/fit.h"
#include "report/history/curve_row.h"
#include "report/history/overview.h"
#include "report/history/recorded.h"

enum {
    MARGIN = 11,        /* The titles stand left of it... */
    SCALE_COLUMNS = 15, /* ...and " max 1.00 GiB/s" right of the curves. */
    NARROWEST = 40,
    TICK_COLUMNS = 14,
    INDENT = 4,
};

struct overview_printer {
    struct text_output *output;
    const struct history_overview *overview;
    struct history_range range;
    size_t columns, width; /* Of a line, and of a curve. */
};

static void put_title(struct text_output *output, const char *title)
{
    text_output_style(output, STYLE_HEADING);
    buffer_printf(&output->text, "%-*s", MARGIN, title);
    text_output_style(output, STYLE_PLAIN);
}

static void put_headline(const struct overview_printer *printer)
{
    struct metadata metadata = recorded_metadata(printer->overview->history);
    struct buffer text = {0};
    if (metadata.command != NULL) {
        char *program = xstrndup(metadata.command, strcspn(metadata.command, " "));
        buffer_printf(&text, "%s: ", *program != '\'' ? basename(program) : metadata.command);
        free(program);
    }
    history_put_range(&text, printer->overview->history, printer->range);
    text_output_style(printer->output, STYLE_HEADING);
    fit_paragraph(&printer->output->text, buffer_text(&text), 0, printer->columns);
    text_output_style(printer->output, STYLE_PLAIN);
    buffer_putc(&printer->output->text, '\n');
    buffer_free(&text);
    metadata_free(&metadata);
}

static void put_curve(const struct overview_printer *printer, enum curve curve)
{
    struct text_output *output = printer->output;
    const history_points *points = &printer->overview->episodes.points;
    const char *absence = curve_absence(printer->overview->history, points, curve);
    put_title(output, curve_title(curve));
    if (absence != NULL) {
        fit_paragraph(&output->text, absence, MARGIN, printer->columns);
        return;
    }
    text_output_style(output, STYLE_COOL);
    double top = curve_put_row(&output->text, points->items, points->count, curve, printer->width);
    text_output_style(output, STYLE_PLAIN);
    buffer_printf(&output->text, " max %s\n", curve_value_text(curve, top).text);
}

static size_t column_of(const struct overview_printer *printer, int64_t at_ns)
{
    struct history_range range = printer->range;
    __int128 column = (__int128)MAX(at_ns - range.from_ns, 0) * (int64_t)printer->width /
                      (range.to_ns - range.from_ns);
    return MIN((size_t)column, printer->width - 1);
}

/* Writes a line, without the spaces at its end, and blanks it. */
static void put_marks(const struct overview_printer *printer, enum style style, char *line)
{
    int length = (int)strlen(line);
    while (length > 0 && line[length - 1] == ' ')
        length--;
    text_output_style(printer->output, style);
    if (length > 0)
        buffer_printf(&printer->output->text, "%*s%.*s\n", MARGIN, "", length, line);
    text_output_style(printer->output, STYLE_PLAIN);
    memset(line, ' ', strlen(line));
}

/* "90s" as "1m30s", which is a time that a range takes too. */
static struct short_text offset_text(int64_t seconds)
{
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct short_text out = {"0s"};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(units); seconds %= units[i++].seconds)
        if (seconds >= units[i].seconds)
            length += snprintf(out.text + length, sizeof out.text - length, "%" PRId64 "%c",
                               seconds / units[i].seconds, units[i].letter);
    return out;
}

/* Over more than a day, the time of day alone would be ambiguous. */
static struct short_text clock_text(const struct overview_printer *printer, int64_t at_ns)
{
    const struct history *history = printer->overview->history;
    struct short_text out = history_clock_text(history, at_ns);
    struct tm parts;
    if (printer->range.to_ns - printer->range.from_ns > 86400 * NS_PER_S &&
        localtime_r(&(time_t){history_unix_ns(history, at_ns) / NS_PER_S}, &parts) != NULL)
        strftime(out.text, sizeof out.text, "%m-%d %H:%M", &parts);
    return out;
}

static int64_t tick_ns(const struct overview_printer *printer)
{
    static const int64_t round[] = {1,   2,   5,    10,   15,   30,    60,    120,   300,
                                    600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    int64_t least_ns =
        (printer->range.to_ns - printer->range.from_ns) / (int64_t)printer->width * TICK_COLUMNS;
    int64_t seconds = 1;
    for (size_t i = 1; seconds * NS_PER_S < least_ns; i++)
        seconds = i < COUNT_OF(round) ? round[i] : 2 * seconds;
    return seconds * NS_PER_S;
}

static void put_axis(const struct overview_printer *printer)
{
    const struct episodes *episodes = &printer->overview->episodes;
    char *line = xasprintf("%*s", (int)printer->width + SCALE_COLUMNS, "");
    for (size_t i = MIN(episodes->all.count, 9); i-- > 0;) {
        struct history_range range = episodes->all.items[i].range;
        size_t first = column_of(printer, range.from_ns);
        memset(line + first, '^', column_of(printer, range.to_ns - 1) + 1 - first);
        line[first] = (char)('1' + i);
    }
    put_marks(printer, STYLE_HOT, line);
    int64_t step_ns = tick_ns(printer);
    int64_t first_ns = (printer->range.from_ns + step_ns - 1) / step_ns * step_ns;
    for (int is_clock = 0; is_clock <= 1; is_clock++) {
        for (int64_t at_ns = first_ns < printer->range.to_ns ? first_ns : printer->range.from_ns;
             at_ns < printer->range.to_ns; at_ns += step_ns) {
            struct short_text label =
                is_clock ? clock_text(printer, at_ns) : offset_text(at_ns / NS_PER_S);
            char *tick = line + column_of(printer, at_ns);
            *tick = '|';
            memcpy(tick + 1, label.text, strnlen(label.text, TICK_COLUMNS - 1));
        }
        put_marks(printer, STYLE_FAINT, line);
    }
    free(line);
}

static void put_episode(const struct overview_printer *printer, size_t rank, const char *source)
{
    struct text_output *output = printer->output;
    const struct episode *episode = &printer->overview->episodes.all.items[rank];
    struct buffer text = {0};
    episode_put_summary(&text, printer->overview->history, episode);
    text_output_style(output, STYLE_HOT);
    buffer_printf(&output->text, "%2zu  ", rank + 1);
    text_output_style(output, STYLE_PLAIN);
    fit_paragraph(&output->text, buffer_text(&text), INDENT, printer->columns);
    buffer_printf(&output->text, "%*s", INDENT, "");
    text_output_style(output, STYLE_HEADING);
    episode_put_command(&output->text, episode, source);
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
    buffer_free(&text);
}

static void put_findings(const struct overview_printer *printer, const char *source)
{
    struct buffer *out = &printer->output->text;
    const struct episodes *episodes = &printer->overview->episodes;
    buffer_putc(out, '\n');
    fit_paragraph(out,
                  episodes->all.count > 0 ? "Episodes, worst first:"
                  : episodes->is_too_short
                      ? "No episodes: this is too short to tell what is normal."
                      : "No episodes stand out.",
                  0, printer->columns);
    for (size_t rank = 0; rank < episodes->all.count; rank++)
        put_episode(printer, rank, source);
    if (episodes->has_more)
        fit_paragraph(out, "Lesser ones may be left out; a shorter range shows them.", 0,
                      printer->columns);
    if (printer->overview->heap.course == HEAP_UNREMARKABLE)
        return;
    struct buffer text = {0};
    buffer_puts(&text, "The heap ");
    heap_trend_put_text(&text, &printer->overview->heap);
    buffer_putc(&text, '.');
    buffer_putc(out, '\n');
    fit_paragraph(out, buffer_text(&text), 0, printer->columns);
    buffer_free(&text);
}

void overview_print(struct text_output *output, const struct history_overview *overview,
                    const char *source, size_t columns)
{
    const history_points *points = &overview->episodes.points;
    if (points->count == 0) {
        text_output_line(output, "The history is empty so far.");
        return;
    }
    columns = MAX(columns, NARROWEST);
    struct overview_printer printer = {
        output,
        overview,
        {points->items[0].from_ns, points->items[points->count - 1].to_ns},
        columns,
        columns - MARGIN - SCALE_COLUMNS};
    put_headline(&printer);
    for (enum curve curve = 0; curve < CURVE_COUNT; curve++)
        put_curve(&printer, curve);
    put_axis(&printer);
    put_findings(&printer, source);
}
