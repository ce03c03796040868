/* print.h: the reports as text, in pprof's layouts, and as JSON. Each appends to the output.
 * Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_PRINT_H
#define SONDE_REPORT_PRINT_PRINT_H

#include "report/diff.h"
#include "report/listing.h"
#include "report/print/text_output.h"

void print_top(struct text_output *output, const struct view *view);
void print_top_json(struct text_output *output, const struct view *view);

/* Each function with its callers and callees. With `only`, which may be NULL, just the functions
 * that match, untrimmed: that is `peek`. False, appending nothing, if none matches. */
bool print_tree(struct text_output *output, const struct view *view, struct pattern *only);
bool print_tree_json(struct text_output *output, const struct view *view, struct pattern *only);

void print_traces(struct text_output *output, const struct view *view);
void print_traces_json(struct text_output *output, const struct view *view);

void print_tags(struct text_output *output, const struct view *view);
void print_tags_json(struct text_output *output, const struct view *view);

void print_listing(struct text_output *output, const struct view *view,
                   const struct listing *listing);
void print_listing_json(struct text_output *output, const struct view *view,
                        const struct listing *listing);

void print_diff(struct text_output *output, const struct diff *diff);
void print_diff_json(struct text_output *output, const struct diff *diff);

/* Every table of the profile. */
void print_raw(struct text_output *output, const struct view *view);

void print_comments(struct text_output *output, const struct view *view);

#endif
