/* picture.h: the call graph and the flame graph as pictures. Each appends to `out`.
 * Thread-safe; not signal-safe. */
#ifndef SONDE_REPORT_PRINT_PICTURE_H
#define SONDE_REPORT_PRINT_PICTURE_H

#include "report/view.h"

/* The call graph in Graphviz's language. A node's tooltip is its full name. */
void picture_dot(struct buffer *out, const struct view *view);

/* The same for a page that has its own heading: no legend, and larger type.
 * The frame called `kept`, which may be NULL, is drawn however small. Returns how many are left
 * out. */
size_t picture_dot_for_page(struct buffer *out, const struct view *view, const char *kept);

/* For a caller who may lose interest: `pause` sleeps a moment, and returns false to give up. */
struct picture_cancellation {
    bool (*pause)(const void *context);
    const void *context;
};

/* Lays out `dot` with Graphviz, as "svg", "png" or another of its formats. Where Graphviz is
 * missing, the error says how to install it. `cancellation` may be NULL. */
bool picture_graphviz(struct buffer *out, const struct buffer *dot, const char *format,
                      const struct picture_cancellation *cancellation, struct error *err);

/* A flame graph as an SVG file without scripts. */
void picture_flame(struct buffer *out, const struct view *view, bool inverted);

#endif
