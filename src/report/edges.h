/* edges.h: the calls between a graph's nodes. Private to graph.c. Not signal-safe. */
#ifndef SONDE_REPORT_EDGES_H
#define SONDE_REPORT_EDGES_H

#include "report/graph.h"

/* Replaces the edges by those between the graph's nodes, which have distinct frames. */
void edges_collect(struct graph *graph);

/* The same, but only the calls of rows that may have an inlined one that weighs `cutoff`. */
void edges_collect_inlining(struct graph *graph, int64_t cutoff);

/* Drops the edges in `callers` that are lighter than `cutoff`, and groups the rest by node. */
void edges_arrange(struct graph *graph, int64_t cutoff);

/* Drops the indirect edges between nodes that another path joins too. */
void edges_drop_redundant(struct graph *graph);

#endif
