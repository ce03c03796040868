/* search.h: what the pages' search box finds: its text, or what that text matches as a pattern.
 * Case matters only if it has capitals. One thread at a time; not signal-safe. */
#ifndef SONDE_UI_SEARCH_H
#define SONDE_UI_SEARCH_H

#include "profile/pattern.h"

struct search_query {
    const char *text;
    struct pattern *pattern; /* NULL if the text is no valid pattern, as while it is typed. */
    bool any_case;
};

/* `text` is borrowed. NULL finds everything. */
struct search_query search_start(const char *text);

bool search_finds(const struct search_query *search, const char *name);

void search_end(struct search_query *search);

#endif
