/* text_output.h: text for a terminal, and what all text reports share. Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_TEXT_OUTPUT_H
#define SONDE_REPORT_PRINT_TEXT_OUTPUT_H

#include "base/json.h"
#include "report/graph.h"

struct text_output {
    struct buffer text;
    bool color;
    /* Optional: takes and empties the text so far. False means that nobody reads any more. */
    bool (*drain)(struct text_output *output);
};

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WARM, STYLE_HOT, STYLE_COOL };

/* Applies to what follows, if the output has colour. */
void text_output_style(struct text_output *output, enum style style);

/* The style for a value with this share of the total. */
enum style text_output_heat(int64_t value, int64_t total);

/* Appends text that may hold other people's, made printable, and a newline. */
void text_output_line(struct text_output *output, const char *format, ...) PRINTF_LIKE(2, 3);

/* The characters in `text` once it is made printable. */
size_t text_output_width(const char *text);

/* Appends printable text, after the spaces that make it `width` wide. Returns the width used. */
size_t text_output_right(struct text_output *output, const char *text, size_t width);

/* Appends a line of column titles. */
void text_output_heading(struct text_output *output, const char *heading);

/* Appends "Time: …" in the local zone, unless the time is 0. */
void text_output_time(struct text_output *output, int64_t time_ns);

/* For long reports, between entries. False when the rest need not be made. */
bool text_output_continue(struct text_output *output);

/* The share as pprof spells it, six characters wide. */
struct short_text text_output_percent(int64_t value, int64_t total);

/* The same without its padding. */
struct short_text text_output_share(int64_t value, int64_t total);

/* The lines that describe the profile: "File:", "Type:", "Duration:". `unit` may be NULL. */
void text_output_profile(struct text_output *output, const struct view *view, const char *unit);

/* The lines on filters and on folded frames. */
void text_output_filters(struct text_output *output, const struct view *view, const char *unit);

/* Both of those, then the lines on what the graph shows and what was dropped. */
void text_output_legend(struct text_output *output, const struct graph *graph, bool with_edges);

/* Opens the object of a JSON report with its sample type, unit and total, and closes it. */
struct json text_output_begin_json(struct text_output *output, const struct view *view);
void text_output_end_json(struct json *json);

/* Writes a frame's name, and as many of its parts as the granularity keeps. */
void text_output_json_frame(struct json *json, const struct view *view, const struct frame *frame);

#endif
