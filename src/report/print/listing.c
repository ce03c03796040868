/* listing.c: annotated source. */
#include <inttypes.h>
#include <string.h>

#include "report/print/print.h"

static struct short_text value_or_dot(const struct view *view, int64_t value)
{
    return value != 0 ? view_label(view, value, NULL) : (struct short_text){"."};
}

/* Printable, except that tabs stay tabs. */
static void put_source(struct text_output *output, const char *text)
{
    char *copy = xstrdup(text);
    for (char *rest = copy; rest != NULL;) {
        text_put_printable(&output->text, strsep(&rest, "\t"));
        if (rest != NULL)
            buffer_putc(&output->text, '\t');
    }
    free(copy);
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text);
    return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

static void put_routine(struct text_output *output, const struct view *view,
                        const struct routine *routine)
{
    text_output_style(output, STYLE_HEADING);
    text_output_line(output, "ROUTINE ======================== %s in %s", routine->function,
                     routine->file);
    text_output_style(output, STYLE_PLAIN);
    text_output_line(output, "%10s %10s (flat, cum) %s of Total",
                     view_label(view, routine->flat, NULL).text,
                     view_label(view, routine->cum, NULL).text,
                     text_output_percent(routine->cum, view->total).text);
    if (routine->found != NULL && !ends_with(routine->found, routine->file))
        text_output_line(output, " Read from %s", routine->found);
    if (routine->problem != NULL)
        text_output_line(output, " Error: %s", routine->problem);
    VEC_EACH (line, &routine->lines) {
        text_output_style(output, text_output_heat(line->cum, routine->cum));
        buffer_printf(&output->text, "%10s %10s %6" PRId32 ":", value_or_dot(view, line->flat).text,
                      value_or_dot(view, line->cum).text, line->number);
        put_source(output, line->text ? line->text : "");
        text_output_style(output, STYLE_PLAIN);
        buffer_putc(&output->text, '\n');
    }
}

void print_listing(struct text_output *output, const struct view *view,
                   const struct listing *listing)
{
    text_output_line(output, "Total: %s", view_label(view, view->total, NULL).text);
    VEC_EACH (routine, &listing->routines) {
        bool has_other_file = routine + 1 < listing->routines.items + listing->routines.count &&
                              strcmp(routine[1].function, routine->function) == 0;
        if (*routine->file != '\0')
            put_routine(output, view, routine);
        else if (!has_other_file)
            text_output_line(output, "No source information for %s", routine->function);
    }
}

static void put_json_values(struct json *json, const struct view *view, int64_t flat, int64_t cum)
{
    json_int(json, "flat", view_scale(view, flat));
    json_int(json, "cum", view_scale(view, cum));
}

void print_listing_json(struct text_output *output, const struct view *view,
                        const struct listing *listing)
{
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "rows");
    VEC_EACH (routine, &listing->routines) {
        json_begin_object(&json, NULL);
        json_string(&json, "name", routine->function);
        json_string(&json, "file", routine->file);
        json_string(&json, "error", routine->problem);
        json_string(&json, "warning", routine->doubt);
        put_json_values(&json, view, routine->flat, routine->cum);
        json_begin_array(&json, "lines");
        VEC_EACH (line, &routine->lines) {
            json_begin_object(&json, NULL);
            json_int(&json, "line", line->number);
            put_json_values(&json, view, line->flat, line->cum);
            json_string(&json, "text", line->text);
            json_end_object(&json);
        }
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
}
