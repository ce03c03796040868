/* standalone.h: an interactive flame graph in one HTML file, which fetches nothing.
 * Not signal-safe. */
#ifndef SONDE_UI_STANDALONE_H
#define SONDE_UI_STANDALONE_H

#include "base/json.h"
#include "report/view.h"

/* What the command named. Any text may be NULL. */
struct standalone_request {
    const char *source, *profile_name;
    const text_list *bases, *diff_bases;
    bool normalize, inverted;
};

/* Appends the page, which holds the graph both ways up and opens as `inverted` says. A very large
 * graph loses its narrowest boxes, and the page says so. */
void standalone_flame_page(struct buffer *out, const struct view *view,
                           const struct standalone_request *request);

/* Writes one of the page's two graphs, a FlameData (web/api.d.ts), as the member `key`. */
void standalone_put_graph(struct json *json, const char *key, const struct view *view,
                          bool inverted);

#endif
