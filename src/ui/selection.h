/* selection.h: the samples that an address chooses, and what has been computed from them.
 *
 * The viewer keeps its last few selections, so that a zoom or a search repeats no filtering. One
 * stays valid until the viewer is unlocked, or has made VIEWER_KEPT_SELECTIONS others.
 * Not signal-safe.
 */
#ifndef SONDE_UI_SELECTION_H
#define SONDE_UI_SELECTION_H

#include "report/diff.h"
#include "report/flame.h"
#include "report/graph.h"
#include "ui/call.h"

struct sample_selection {
    char *key;
    struct arena texts; /* Of the view's options. */
    struct view view;
    struct warnings warnings;
    struct diff_sampling sampling;
    bool has_sampling;
    bool is_split;    /* A label's frame has been added at one end of each stack. */
    bool is_compared; /* Its boxes have two sides, even if one is empty. */
    /* Each is built when first needed. */
    struct graph graph;
    enum graph_edges edges;
    struct diff diff;
    struct flame flames[2];
};

/* The selection that the call's parameters make. NULL on failure. */
struct sample_selection *selection_of(const struct api_call *call);

/* The same by source line, whatever granularity was asked for. */
struct sample_selection *selection_by_line(const struct api_call *call);

/* Every row, with at least those edges. */
const struct graph *selection_graph(struct sample_selection *selection, enum graph_edges edges);
const struct diff *selection_diff(struct sample_selection *selection);
struct flame *selection_flame(struct sample_selection *selection, bool inverted);

/* Writes the members that every answer about a selection has: its unit, total and warnings. */
void selection_put_measures(const struct api_call *call, const struct sample_selection *selection);

/* Must precede the removal of a loaded profile. */
void selection_forget_all(struct viewer *viewer);

#endif
