/* standalone.h: an interactive flame graph in one HTML file, which fetches nothing.
 * Not signal-safe. */
#ifndef SONDE_UI_STANDALONE_H
#define SONDE_UI_STANDALONE_H

#include "report/view.h"

/* Appends the page, which holds the graph both ways up and opens as `inverted` says. A very large
 * graph loses its narrowest boxes, and the page says so. */
void standalone_flame_page(struct buffer *out, const struct view *view, bool inverted);

#endif
