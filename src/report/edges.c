#include "report/edges.h"

#include <string.h>

#include "base/map.h"

#define NO_NODE UINT32_MAX

/* What a location has among its frames. */
enum { HAS_CALLEE = 1, HAS_NODE = 2 };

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
    struct last_call *last_calls;   /* By place in the frame table's runs. */
    struct map places;              /* Caller and callee, to the edge's index + 1. */
    VEC(uint32_t) last_samples;     /* By edge, plus one. */
    uint8_t *contents;              /* By location. */
    VEC(uint32_t) depths;           /* In one stack, of the locations with HAS_CALLEE. */
};

static struct frame_node *find_nodes(const struct graph *graph, bool wants_callers)
{
    const struct frame_table *table = &graph->view->table;
    struct frame_node *frame_nodes = xcalloc(table->frames.count + 1, sizeof *frame_nodes);
    for (size_t i = 0; i < table->frames.count; i++)
        frame_nodes[i].node = NO_NODE;
    for (size_t i = 0; i < graph->nodes.count; i++)
        frame_nodes[graph->nodes.items[i].frame - table->frames.items] =
            (struct frame_node){i, wants_callers};
    return frame_nodes;
}

static uint8_t *list_contents(const struct view *view, const struct frame_node *frame_nodes)
{
    const struct frame_table *table = &view->table;
    uint8_t *contents = xcalloc(view->profile->locations.count, sizeof *contents);
    for (size_t i = 0; i < view->profile->locations.count; i++) {
        for (size_t run = table->starts[i]; run < table->starts[i + 1]; run++) {
            struct frame_node each = frame_nodes[table->runs.items[run]];
            contents[i] |=
                (each.node != NO_NODE ? HAS_NODE : 0) | (each.wants_callers ? HAS_CALLEE : 0);
        }
    }
    return contents;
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

/* Most of a large profile is trimmed away, and this passes over that without a branch. */
static size_t find_depths(struct edge_builder *builder, const uint32_t *locations, size_t count)
{
    VEC_RESERVE(&builder->depths, count);
    uint32_t *depths = builder->depths.items;
    const uint8_t *contents = builder->contents;
    size_t found = 0;
    for (size_t depth = 0; depth < count; depth++) {
        depths[found] = depth;
        found += contents[locations[depth]] & HAS_CALLEE;
    }
    return found;
}

/* A walk down one stack. */
struct descent {
    struct graph_edge call;
    struct last_call *site; /* Of the last node, or NULL. */
    uint32_t sample;
    const uint32_t *locations;
    size_t depth; /* Of the last location that was entered. */
};

static inline void enter(struct edge_builder *builder, struct descent *descent, size_t depth)
{
    const struct frame_table *table = &builder->graph->view->table;
    const uint32_t *starts = &table->starts[descent->locations[depth]];
    struct graph_edge *call = &descent->call;
    call->indirect |= depth + 1 != descent->depth;
    descent->depth = depth;
    for (size_t run = starts[0]; run < starts[1]; run++) {
        struct frame_node frame_node = builder->frame_nodes[table->runs.items[run]];
        if (frame_node.node == NO_NODE) {
            call->indirect = true;
            continue;
        }
        call->callee = frame_node.node;
        call->inlined = run != starts[0];
        if (frame_node.wants_callers && descent->site != NULL && call->caller != call->callee)
            count_call(builder, call, descent->site, descent->sample);
        descent->site = &builder->last_calls[run];
        call->caller = frame_node.node;
        call->indirect = false;
    }
}

/* Enters only the locations with a callee, and the nearest above each that has a node. */
static void count_calls(struct edge_builder *builder, uint32_t sample)
{
    const struct view *view = builder->graph->view;
    const uint32_t *locations = profile_frames(view->profile, sample);
    struct descent descent = {
        .call = {.sum = view_value(view, sample), .count = view_count(view, sample)},
        .sample = sample,
        .locations = locations,
        .depth = view->profile->samples.items[sample].frame_count,
    };
    if (descent.call.sum == 0 && descent.call.count == 0)
        return;
    for (size_t left = find_depths(builder, locations, descent.depth); left-- > 0;) {
        size_t depth = builder->depths.items[left];
        size_t above = depth + 1;
        while (above < descent.depth && !(builder->contents[locations[above]] & HAS_NODE))
            above++;
        if (above < descent.depth)
            enter(builder, &descent, above);
        enter(builder, &descent, depth);
    }
}

/* Consumes `frame_nodes`. */
static void collect(struct graph *graph, struct frame_node *frame_nodes)
{
    const struct view *view = graph->view;
    struct edge_builder builder = {
        .graph = graph,
        .frame_nodes = frame_nodes,
        .last_calls = xcalloc(view->table.runs.count, sizeof(struct last_call)),
        .contents = list_contents(view, frame_nodes),
    };
    for (size_t sample = 0; sample < view->profile->samples.count; sample++)
        count_calls(&builder, sample);
    map_free(&builder.places);
    VEC_FREE(&builder.last_samples);
    VEC_FREE(&builder.depths);
    free(builder.contents);
    free(builder.frame_nodes);
    free(builder.last_calls);
}

void edges_collect(struct graph *graph)
{
    graph->callers.count = 0;
    collect(graph, find_nodes(graph, true));
}

void edges_collect_inlining(struct graph *graph, int64_t cutoff)
{
    const struct frame_table *table = &graph->view->table;
    size_t locations = graph->view->profile->locations.count;
    graph->callers.count = 0;
    if (table->runs.count == locations)
        return;
    struct frame_node *frame_nodes = find_nodes(graph, false);
    for (size_t i = 0; i < locations; i++) {
        for (size_t run = table->starts[i] + 1; run < table->starts[i + 1]; run++) {
            struct frame_node *inlined = &frame_nodes[table->runs.items[run]];
            inlined->wants_callers = inlined->node < graph->shown &&
                                     graph->nodes.items[inlined->node].inlined_weight >= cutoff;
        }
    }
    collect(graph, frame_nodes);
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
