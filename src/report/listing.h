/* listing.h: source code with the value of each line. Not signal-safe. */
#ifndef SONDE_REPORT_LISTING_H
#define SONDE_REPORT_LISTING_H

#include "report/paths.h"
#include "report/view.h"

struct listing_line {
    int32_t number;
    int64_t flat, cum;
    const char *text; /* As in the file, without the line's end; NULL if it could not be read. */
};

/* The part of one function that is in one file. */
struct routine {
    const char *function;
    const char *file;    /* "" if the profile records none; there are then no lines. */
    const char *found;   /* The path that was read, or NULL. */
    const char *problem; /* Why some or all of the text is missing, or NULL. */
    const char *doubt;   /* Why the text may not be what was compiled, or NULL. */
    int64_t flat, cum;   /* Sums over its lines, as in pprof; under -mean, means. */
    VEC(struct listing_line) lines;
};

struct listing {
    VEC(struct routine) routines; /* By function, then file. */
    struct arena texts;
};

/* Lists the functions whose names match. The view must have GRANULARITY_LINES, and the listing
 * borrows it. */
void listing_build(struct listing *listing, const struct view *view, struct pattern *functions,
                   enum source_reach reach);

void listing_free(struct listing *listing);

#endif
