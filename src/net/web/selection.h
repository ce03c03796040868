/* selection.h: the samples that an address chooses, and what has been computed from them.
 *
 * The viewer keeps its last few selections, so that a zoom or a search repeats no filtering. One
 * stays valid until the viewer is unlocked, or has made WEB_KEPT_SELECTIONS others.
 * Not signal-safe.
 */
#ifndef SONDE_NET_WEB_SELECTION_H
#define SONDE_NET_WEB_SELECTION_H

#include "net/web/call.h"
#include "report/diff.h"
#include "report/flame.h"
#include "report/graph.h"

struct selection {
    char *key;
    struct arena texts; /* Of the view's options. */
    struct view view;
    struct warnings warnings;
    struct diff_sampling sampling;
    bool has_sampling;
    /* Each is built when first needed. */
    struct graph graph;
    enum graph_edges edges;
    struct diff diff;
    struct flame flames[2];
};

/* The selection that the call's parameters make. NULL on failure. */
struct selection *selection_of(const struct api_call *call);

/* The same by source line, whatever granularity was asked for. */
struct selection *selection_by_line(const struct api_call *call);

/* Every row, with at least those edges. */
const struct graph *selection_graph(struct selection *selection, enum graph_edges edges);
const struct diff *selection_diff(struct selection *selection);
struct flame *selection_flame(struct selection *selection, bool inverted);

/* Writes the members that every answer about a selection has: its unit, total and warnings. */
void selection_put_measures(const struct api_call *call, const struct selection *selection);

/* Must precede the removal of an entry. */
void selection_forget_all(struct web *web);

#endif
