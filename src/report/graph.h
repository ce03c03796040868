/* graph.h: the table of frames with their values, and the calls between them.
 *
 * Flat goes to a stack's leaf. Cum and calls count once for each sample, whatever the recursion.
 * A graph borrows its view. Not signal-safe.
 */
#ifndef SONDE_REPORT_GRAPH_H
#define SONDE_REPORT_GRAPH_H

#include "report/view.h"

struct graph_edge {
    uint32_t caller, callee; /* Indexes of nodes. */
    int64_t sum, count;      /* To be shown as view_mean(sum, count). */
    bool inlined;            /* Every time. */
    bool indirect;           /* At least once through frames that were trimmed away. */
};

/* A run in one of the graph's arrays of edges. */
struct edge_run {
    uint32_t first, count;
};

struct graph_node {
    const struct frame *frame;
    int64_t flat, cum;             /* Means, under -mean. */
    int64_t flat_sum, cum_sum;     /* Always sums: these decide order and trimming. */
    int64_t flat_count, cum_count; /* What -mean divides them by. */
    int64_t inlined_weight;        /* No inlined call of it weighs more. */
    struct edge_run callers, callees;
};

struct graph {
    const struct view *view;
    /* The first `shown` are the report's rows, in order. Any others are only ends of edges. */
    VEC(struct graph_node) nodes;
    size_t shown;
    /* The same edges, grouped by callee and by caller, each group heaviest first. */
    VEC(struct graph_edge) callers, callees;
    size_t candidates; /* The nodes that nodefraction left. */
    size_t dropped_nodes, dropped_edges;
    double nodefraction, edgefraction; /* As applied. */
    const char *unit;                  /* For view_label. */
};

enum graph_edges {
    EDGES_NONE,     /* The fastest. */
    EDGES_INLINING, /* Just enough for graph_inlining. */
    EDGES_ALL,
    EDGES_DRAWN, /* For a picture: picks the nodes where paths part or meet; honours call_tree. */
};

struct graph_request {
    enum graph_edges edges;
    int64_t nodecount; /* If the options give none. 0 is no limit. */
    bool whole;        /* Trim only by the fractions that the options give. */
    const char *kept;  /* The name of a frame that is never trimmed away; or NULL. */
};

void graph_build(struct graph *graph, const struct view *view, struct graph_request request);

void graph_free(struct graph *graph);

/* "(inline)", "(partial-inline)" or NULL, by how the node is called. */
const char *graph_inlining(const struct graph *graph, const struct graph_node *node);

#endif
