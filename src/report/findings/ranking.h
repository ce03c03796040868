/* ranking.h: the heaviest leaf functions among some of a view's samples. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_RANKING_H
#define SONDE_REPORT_FINDINGS_RANKING_H

#include "report/findings/findings.h"
#include "report/view.h"

struct ranking_request {
    size_t row_count;
    /* A row for each function and caller. Otherwise a row is a function, and names a caller only
     * if that one accounts for most of it. */
    bool by_caller;
    const char *reason_label; /* Its values are kept apart, as the rows' reasons. Or NULL. */
    /* Picks the samples; NULL takes all. */
    bool (*wants)(const struct profile *profile, size_t sample, const void *context);
    const void *context;
};

/* The rows and their text are put in `storage`. Rows that are not positive are left out. */
struct finding_rows ranking_build(const struct view *view, const struct ranking_request *request,
                                  struct arena *storage);

/* False for a stand-in such as "libc.so.6+0x1f00" or "[libc.so.6]". */
bool ranking_is_named(const char *function);

/* Whether naming this caller helps to find the place in the program. */
bool ranking_tells_where(const char *name);

/* The text of a sample's label, or NULL. */
const char *ranking_label(const struct profile *profile, size_t sample, const char *key);

#endif
