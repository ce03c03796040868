/* flame_json.h: a flame graph as the pages draw it: only the boxes that are wide enough to see,
 * each with its exact place and values. Not signal-safe. */
#ifndef SONDE_UI_FLAME_JSON_H
#define SONDE_UI_FLAME_JSON_H

#include "base/json.h"
#include "report/diff.h"

struct flame_json_request {
    const char *zoom;   /* The keys of the frames from the root down, joined by '.'; or NULL. */
    const char *search; /* As search.h takes it; or NULL. */
    int64_t pixels;     /* A box narrower than the zoomed one divided by this is left out. */
    const struct diff *diff; /* Of the same view, if it is a comparison; else NULL. */
};

/* Writes the members of FlameData (web/api.d.ts) that are about the graph, expanding it as far
 * as that takes. Returns the number of boxes. */
size_t flame_json_put(struct json *json, struct flame *flame,
                      const struct flame_json_request *request);

/* Writes the members that say where a frame is: Origin in web/api.d.ts. */
void flame_json_put_origin(struct json *json, const struct frame *frame);

#endif
