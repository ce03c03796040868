/* page.h: text for a terminal, and the parts that all text reports share. Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_PAGE_H
#define SONDE_REPORT_PRINT_PAGE_H

#include "base/json.h"
#include "report/graph.h"

struct page {
    struct buffer text;
    bool color;
    /* Optional: takes and empties the text so far. False means that nobody reads any more. */
    bool (*drain)(struct page *page);
};

enum style { STYLE_PLAIN, STYLE_HEADING, STYLE_FAINT, STYLE_WARM, STYLE_HOT, STYLE_COOL };

/* Applies to what follows, if the page has colour. */
void page_style(struct page *page, enum style style);

/* The style for a value with this share of the total. */
enum style page_heat(int64_t value, int64_t total);

/* Appends text that may hold other people's, made printable, and a newline. */
void page_line(struct page *page, const char *format, ...) PRINTF_LIKE(2, 3);

/* The characters in `text` once it is made printable. */
size_t page_width(const char *text);

/* Appends printable text, after the spaces that make it `width` wide. Returns the width used. */
size_t page_put_right(struct page *page, const char *text, size_t width);

/* Appends a line of column titles. */
void page_put_heading(struct page *page, const char *heading);

/* Appends "Time: …" in the local zone, unless the time is 0. */
void page_put_time(struct page *page, int64_t time_ns);

/* For long reports, between entries. False when the rest need not be made. */
bool page_continue(struct page *page);

/* The share as pprof spells it, six characters wide. */
struct short_text page_percent(int64_t value, int64_t total);

/* The same without its padding. */
struct short_text page_share(int64_t value, int64_t total);

/* The lines that describe the profile: "File:", "Type:", "Duration:". `unit` may be NULL. */
void page_put_profile(struct page *page, const struct view *view, const char *unit);

/* The lines on filters and on folded frames. */
void page_put_filters(struct page *page, const struct view *view, const char *unit);

/* Both of those, then the lines on what the graph shows and what was dropped. */
void page_put_legend(struct page *page, const struct graph *graph, bool with_edges);

/* Opens the object of a JSON report with its sample type, unit and total, and closes it. */
struct json page_begin_json(struct page *page, const struct view *view);
void page_end_json(struct json *json);

/* Writes a frame's name, and as many of its parts as the granularity keeps. */
void page_put_json_frame(struct json *json, const struct view *view, const struct frame *frame);

#endif
