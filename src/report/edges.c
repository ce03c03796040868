#include "report/edges.h"

#include <string.h>

#include "base/map.h"

#define NO_NODE UINT32_MAX

struct frame_node {
    uint32_t node; /* Or NO_NODE. */
    bool wants_callers;
};

/* The edge that a call site took last time. Most sites have one callee, so this spares nearly
 * all of the hashing. */
struct last_call {
    uint32_t callee; /* Plus one. */
    uint32_t edge;
};

struct edge_builder {
    struct graph *graph;
    struct frame_node *frame_nodes; /* By frame. */
    struct last_call *last_calls;   /* By place in the frame table's runs, plus one. */
    struct map places;              /* Caller and callee, to the edge's index + 1. */
    VEC(uint32_t) last_samples;     /* By edge, plus one. */
};

static struct frame_node *assign_roles(const struct graph *graph, bool inlining_only)
{
    const struct frame_table *table = &graph->view->table;
    struct frame_node *frame_nodes = xcalloc(table->frames.count + 1, sizeof *frame_nodes);
    for (size_t i = 0; i < table->frames.count; i++)
        frame_nodes[i] = (struct frame_node){NO_NODE, !inlining_only};
    for (size_t i = 0; i < graph->nodes.count; i++)
        frame_nodes[graph->nodes.items[i].frame - table->frames.items].node = i;
    for (size_t i = 0; i < graph->view->profile->locations.count; i++)
        for (size_t run = table->starts[i] + 1; run < table->starts[i + 1]; run++)
            frame_nodes[table->runs.items[run]].wants_callers = true;
    return frame_nodes;
}

static uint32_t find_edge(struct edge_builder *builder, uint32_t caller, uint32_t callee)
{
    struct graph *graph = builder->graph;
    struct map_entry *place = map_insert(&builder->places, (uint64_t)caller << 32 | callee);
    if (place->value == 0) {
        VEC_PUSH(&graph->callers, (struct graph_edge){caller, callee, .inlined = true});
        VEC_PUSH(&builder->last_samples, 0);
        place->value = graph->callers.count;
    }
    return place->value - 1;
}

static void count_call(struct edge_builder *builder, const struct graph_edge *call,
                       struct last_call *last_call, uint32_t sample)
{
    if (last_call->callee != call->callee + 1)
        *last_call =
            (struct last_call){call->callee + 1, find_edge(builder, call->caller, call->callee)};
    if (builder->last_samples.items[last_call->edge] == sample + 1)
        return;
    builder->last_samples.items[last_call->edge] = sample + 1;
    struct graph_edge *edge = &builder->graph->callers.items[last_call->edge];
    edge->sum += call->sum;
    edge->count += call->count;
    edge->inlined &= call->inlined;
    edge->indirect |= call->indirect;
}

static void count_calls(struct edge_builder *builder, uint32_t sample)
{
    const struct view *view = builder->graph->view;
    struct graph_edge call = {.sum = view_value(view, sample), .count = view_count(view, sample)};
    if (call.sum == 0 && call.count == 0)
        return;
    struct last_call *site = NULL;
    for (struct stack_walk walk = view_walk(view, sample); view_step(view, &walk);) {
        struct frame_node frame_node = builder->frame_nodes[walk.frame];
        if (frame_node.node == NO_NODE) {
            call.indirect = true;
            continue;
        }
        call.callee = frame_node.node;
        call.inlined = walk.inlined;
        if (frame_node.wants_callers && site != NULL && call.caller != call.callee)
            count_call(builder, &call, site, sample);
        site = &builder->last_calls[walk.run];
        call.caller = frame_node.node;
        call.indirect = false;
    }
}

void edges_collect(struct graph *graph, bool inlining_only)
{
    graph->callers.count = 0;
    const struct view *view = graph->view;
    if (inlining_only && view->table.runs.count == view->profile->locations.count)
        return;
    struct edge_builder builder = {
        .graph = graph,
        .frame_nodes = assign_roles(graph, inlining_only),
        .last_calls = xcalloc(view->table.runs.count + 1, sizeof(struct last_call)),
    };
    for (size_t sample = 0; sample < view->profile->samples.count; sample++)
        count_calls(&builder, sample);
    map_free(&builder.places);
    VEC_FREE(&builder.last_samples);
    free(builder.frame_nodes);
    free(builder.last_calls);
}

static int compare_ends(const struct graph *graph, uint32_t a, uint32_t b)
{
    int order = strcmp(graph->nodes.items[a].frame->name, graph->nodes.items[b].frame->name);
    return order != 0 ? order : COMPARE(a, b);
}

static int by_callee(const void *first, const void *second, void *graph)
{
    const struct graph_edge *a = first;
    const struct graph_edge *b = second;
    int order = a->callee != b->callee ? COMPARE(a->callee, b->callee)
                                       : COMPARE(llabs(b->sum), llabs(a->sum));
    return order != 0 ? order : compare_ends(graph, a->caller, b->caller);
}

static int by_caller(const void *first, const void *second, void *graph)
{
    const struct graph_edge *a = first;
    const struct graph_edge *b = second;
    int order = a->caller != b->caller ? COMPARE(a->caller, b->caller)
                                       : COMPARE(llabs(b->sum), llabs(a->sum));
    return order != 0 ? order : compare_ends(graph, a->callee, b->callee);
}

static void extend(struct edge_run *run, size_t edge)
{
    if (run->count++ == 0)
        run->first = edge;
}

void edges_arrange(struct graph *graph, int64_t cutoff)
{
    size_t kept = 0;
    /* pprof weighs only the calls of rows, so a call of what a comparison cancelled stays. */
    VEC_EACH (edge, &graph->callers)
        if (llabs(edge->sum) >= cutoff || edge->callee >= graph->shown)
            graph->callers.items[kept++] = *edge;
    graph->dropped_edges = graph->callers.count - kept;
    graph->callers.count = kept;
    graph->callees.count = 0;
    VEC_EACH (node, &graph->nodes)
        node->callers = node->callees = (struct edge_run){0};
    if (kept == 0)
        return;
    VEC_APPEND(&graph->callees, graph->callers.items, kept);
    qsort_r(graph->callers.items, kept, sizeof(struct graph_edge), by_callee, graph);
    qsort_r(graph->callees.items, kept, sizeof(struct graph_edge), by_caller, graph);
    for (size_t i = 0; i < kept; i++) {
        extend(&graph->nodes.items[graph->callers.items[i].callee].callers, i);
        extend(&graph->nodes.items[graph->callees.items[i].caller].callees, i);
    }
}

struct indirect_paths {
    bool *closed;      /* By edge in `callers`. */
    uint32_t *visitor; /* By node: the last search that reached it. */
    uint32_t *queue;
};

/* Whether the edge's caller can be reached from its callee, going up the open edges. */
static bool has_indirect_path(const struct graph *graph, struct indirect_paths *search,
                              uint32_t edge)
{
    const struct graph_edge *edges = graph->callers.items;
    size_t queued = 0;
    search->queue[queued++] = edges[edge].callee;
    search->visitor[edges[edge].callee] = edge + 1;
    for (size_t next = 0; next < queued; next++) {
        struct edge_run run = graph->nodes.items[search->queue[next]].callers;
        for (size_t i = run.first; i < run.first + run.count; i++) {
            if (i == edge || search->closed[i] || search->visitor[edges[i].caller] == edge + 1)
                continue;
            if (edges[i].caller == edges[edge].caller)
                return true;
            search->visitor[edges[i].caller] = edge + 1;
            search->queue[queued++] = edges[i].caller;
        }
    }
    return false;
}

void edges_drop_redundant(struct graph *graph)
{
    struct indirect_paths search = {
        .closed = xcalloc(graph->callers.count + 1, sizeof(bool)),
        .visitor = xcalloc(graph->nodes.count + 1, sizeof(uint32_t)),
        .queue = xcalloc(graph->nodes.count + 1, sizeof(uint32_t)),
    };
    for (size_t node = graph->nodes.count; node-- > 0;) {
        /* Lightest first, and never one that outweighs a direct call. */
        struct edge_run run = graph->nodes.items[node].callers;
        for (size_t i = run.first + run.count; i-- > run.first && graph->callers.items[i].indirect;)
            search.closed[i] = has_indirect_path(graph, &search, i);
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->callers.count; i++)
        if (!search.closed[i])
            graph->callers.items[kept++] = graph->callers.items[i];
    graph->callers.count = kept;
    size_t too_light = graph->dropped_edges;
    edges_arrange(graph, 0);
    graph->dropped_edges = too_light;
    free(search.closed);
    free(search.visitor);
    free(search.queue);
}
