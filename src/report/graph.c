#include "report/graph.h"

#include <math.h>
#include <string.h>

#include "report/edges.h"
#include "report/flame.h"

struct frame_total {
    int64_t flat, cum;
    size_t last_sample; /* Plus one. */
};

/* Sums column `index` for each frame. Also gives the frames that some sample reaches. */
static struct frame_total *sum_frames(const struct view *view, size_t index)
{
    struct frame_total *totals = xcalloc(view->table.frames.count + 1, sizeof *totals);
    for (size_t sample = 0; sample < view->profile->samples.count; sample++) {
        int64_t value = profile_values(view->profile, sample)[index];
        struct frame_total *sum = NULL;
        for (struct stack_walk walk = view_walk(view, sample); view_step(view, &walk);) {
            sum = &totals[walk.frame];
            sum->cum += sum->last_sample != sample + 1 ? value : 0;
            sum->last_sample = sample + 1;
        }
        if (sum != NULL)
            sum->flat += value;
    }
    return totals;
}

static bool is_worth_showing(const struct graph *graph, const struct graph_node *node)
{
    int64_t sign = node->flat_sum != 0 ? node->flat_sum : node->cum_sum;
    return sign > 0 || (sign < 0 && !graph->view->options.drop_negative);
}

/* Adds a node for each frame in use: first those worth a row. */
static void add_nodes(struct graph *graph)
{
    const struct view *view = graph->view;
    struct frame_total *sums = sum_frames(view, view->index);
    struct frame_total *counts = view->options.mean ? sum_frames(view, 0) : NULL;
    for (size_t i = 0; i < view->table.frames.count; i++) {
        if (sums[i].last_sample == 0)
            continue;
        struct graph_node node = {
            .frame = view_frame(view, i),
            .flat = view_mean(sums[i].flat, counts ? counts[i].flat : 0),
            .cum = view_mean(sums[i].cum, counts ? counts[i].cum : 0),
            .flat_sum = sums[i].flat,
            .cum_sum = sums[i].cum,
            .flat_count = counts ? counts[i].flat : 0,
            .cum_count = counts ? counts[i].cum : 0,
        };
        VEC_PUSH(&graph->nodes, node);
        if (is_worth_showing(graph, &node)) {
            graph->nodes.items[graph->nodes.count - 1] = graph->nodes.items[graph->shown];
            graph->nodes.items[graph->shown++] = node;
        }
    }
    free(sums);
    free(counts);
}

static int compare_nodes(const struct graph_node *a, const struct graph_node *b, bool by_cum)
{
    int flat = COMPARE(llabs(b->flat_sum), llabs(a->flat_sum));
    int cum = COMPARE(llabs(b->cum_sum), llabs(a->cum_sum));
    int order = by_cum ? cum : flat;
    if (order == 0)
        order = strcmp(a->frame->name, b->frame->name);
    if (order == 0)
        order = by_cum ? flat : cum;
    return order != 0 ? order : COMPARE(a->frame, b->frame);
}

static int by_flat(const void *a, const void *b)
{
    return compare_nodes(a, b, false);
}

static int by_cum(const void *a, const void *b)
{
    return compare_nodes(a, b, true);
}

static bool is_named(const struct graph_node *node, const char *name)
{
    return name != NULL && strcmp(node->frame->name, name) == 0;
}

static void drop_light_nodes(struct graph *graph, int64_t cutoff, const char *spared)
{
    size_t kept = 0;
    for (size_t i = 0; i < graph->shown; i++)
        if (llabs(graph->nodes.items[i].cum_sum) >= cutoff ||
            is_named(&graph->nodes.items[i], spared))
            graph->nodes.items[kept++] = graph->nodes.items[i];
    graph->dropped_nodes = graph->shown - kept;
    if (kept < graph->shown)
        graph->shown = graph->nodes.count = kept;
}

/* How evenly a weight is spread over some edges and `own`, in bits; 1 where there is no edge. */
static double spread(const struct graph_edge *edges, struct edge_run run, int64_t own)
{
    if (run.count == 0)
        return 1;
    double total = 0;
    double weighted_logs = 0;
    for (size_t i = 0; i <= run.count; i++) {
        double weight = fabs((double)(i < run.count ? edges[run.first + i].sum : own));
        total += weight;
        weighted_logs += weight > 0 ? weight * log2(weight) : 0;
    }
    return total > 0 ? log2(total) - weighted_logs / total : 0;
}

/* A link in a plain chain of calls tells the reader nothing; a fork, a join or an end does. */
static double interest(const struct graph *graph, const struct graph_node *node)
{
    double bits = spread(graph->callers.items, node->callers, 0) +
                  spread(graph->callees.items, node->callees, node->flat_sum);
    return bits * fabs((double)node->cum_sum) + fabs((double)node->flat_sum);
}

struct ranked_node {
    double interest;
    struct graph_node node;
};

static int by_interest(const void *first, const void *second)
{
    const struct ranked_node *a = first;
    const struct ranked_node *b = second;
    int order = COMPARE(b->interest, a->interest);
    return order != 0 ? order : by_cum(&a->node, &b->node);
}

static void sort_by_interest(struct graph *graph)
{
    edges_collect(graph, false);
    edges_arrange(graph, 0);
    VEC(struct ranked_node) ranked = {0};
    VEC_EACH (node, &graph->nodes)
        VEC_PUSH(&ranked, (struct ranked_node){interest(graph, node), *node});
    VEC_SORT(&ranked, by_interest);
    for (size_t i = 0; i < ranked.count; i++)
        graph->nodes.items[i] = ranked.items[i].node;
    VEC_FREE(&ranked);
}

static int64_t cutoff_for(int64_t sum, double fraction)
{
    return (int64_t)fmin(fabs((double)sum * fraction), 0x1.fp62);
}

static void build_network(struct graph *graph, struct graph_request request, size_t nodecount)
{
    enum graph_edges edges = request.edges;
    add_nodes(graph);
    int64_t sum = 0;
    for (size_t i = 0; i < graph->shown; i++)
        sum += graph->nodes.items[i].flat_sum;
    drop_light_nodes(graph, cutoff_for(sum, graph->nodefraction), request.kept);
    graph->candidates = graph->shown;
    if (edges == EDGES_DRAWN)
        graph->nodes.count = graph->shown;
    if (edges == EDGES_DRAWN && graph->shown > nodecount)
        sort_by_interest(graph);
    else if (graph->shown > 0)
        qsort(graph->nodes.items, graph->shown, sizeof(struct graph_node),
              graph->view->options.sort == SORT_CUM ? by_cum : by_flat);
    for (size_t i = nodecount; i < graph->shown; i++)
        if (is_named(&graph->nodes.items[i], request.kept))
            graph->nodes.items[nodecount - 1] = graph->nodes.items[i];
    if (graph->shown > nodecount)
        graph->shown = graph->nodes.count = nodecount;
    if (edges == EDGES_NONE)
        return;
    edges_collect(graph, edges == EDGES_INLINING);
    edges_arrange(graph, cutoff_for(sum, graph->edgefraction));
    if (edges == EDGES_DRAWN)
        edges_drop_redundant(graph);
}

static int by_width(const void *first, const void *second, void *context)
{
    const struct flame *flame = context;
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int order = COMPARE(flame_width(&flame->nodes.items[b]), flame_width(&flame->nodes.items[a]));
    return order != 0 ? order : COMPARE(a, b);
}

static void add_tree_node(struct graph *graph, const struct flame_node *path, uint32_t caller)
{
    int64_t cum = path->positive - path->negative;
    if (caller != UINT32_MAX) {
        VEC_PUSH(&graph->callers, (struct graph_edge){.caller = caller,
                                                      .callee = graph->nodes.count,
                                                      .sum = cum,
                                                      .count = path->count,
                                                      .inlined = path->inlined});
    }
    VEC_PUSH(&graph->nodes, (struct graph_node){.frame = view_frame(graph->view, path->frame),
                                                .flat = view_mean(path->self, path->self_count),
                                                .cum = view_mean(cum, path->count),
                                                .flat_sum = path->self,
                                                .cum_sum = cum});
}

/* The widest paths. A parent is never narrower than its child, so it always comes first. */
static void build_tree(struct graph *graph, size_t nodecount)
{
    struct flame flame;
    flame_open(&flame, graph->view, false);
    int64_t cutoff = cutoff_for(flame_width(flame.nodes.items), graph->nodefraction);
    flame_expand_wide(&flame, FLAME_ROOT, cutoff);
    uint32_t *order = xcalloc(flame.nodes.count, sizeof *order);
    uint32_t *node_of = xcalloc(flame.nodes.count, sizeof *node_of);
    for (size_t i = FLAME_ROOT + 1; i < flame.nodes.count; i++)
        if (flame_width(&flame.nodes.items[i]) >= cutoff)
            order[graph->candidates++] = i;
    qsort_r(order, graph->candidates, sizeof *order, by_width, &flame);
    node_of[FLAME_ROOT] = UINT32_MAX;
    for (; graph->shown < graph->candidates && graph->shown < nodecount; graph->shown++) {
        const struct flame_node *path = &flame.nodes.items[order[graph->shown]];
        node_of[order[graph->shown]] = graph->shown;
        add_tree_node(graph, path, node_of[path->parent]);
    }
    edges_arrange(graph, 0);
    free(order);
    free(node_of);
    flame_close(&flame);
}

static const char *choose_unit(const struct graph *graph)
{
    int64_t smallest = 0;
    for (size_t i = 0; i < graph->shown; i++) {
        const struct graph_node *node = &graph->nodes.items[i];
        int64_t value = llabs(node->flat != 0 ? node->flat : node->cum);
        if (value != 0 && (smallest == 0 || value < smallest))
            smallest = value;
    }
    return graph->shown > 0 ? view_table_unit(graph->view, smallest) : NULL;
}

void graph_build(struct graph *graph, const struct view *view, struct graph_request request)
{
    const struct view_options *options = &view->options;
    *graph = (struct graph){.view = view};
    int64_t nodecount = 0;
    if (options->trim) {
        nodecount = options->nodecount == VIEW_DEFAULT ? request.nodecount : options->nodecount;
        graph->nodefraction = request.whole ? 0 : 0.005;
        graph->edgefraction = request.whole ? 0 : 0.001;
        if (options->nodefraction >= 0)
            graph->nodefraction = options->nodefraction;
        if (options->edgefraction >= 0)
            graph->edgefraction = options->edgefraction;
    }
    size_t limit = nodecount > 0 ? (size_t)nodecount : SIZE_MAX;
    if (request.edges == EDGES_DRAWN && options->call_tree)
        build_tree(graph, limit);
    else
        build_network(graph, request, limit);
    graph->unit = choose_unit(graph);
}

void graph_free(struct graph *graph)
{
    VEC_FREE(&graph->nodes);
    VEC_FREE(&graph->callers);
    VEC_FREE(&graph->callees);
}

const char *graph_inlining(const struct graph *graph, const struct graph_node *node)
{
    size_t inlined = 0;
    for (size_t i = 0; i < node->callers.count; i++)
        inlined += graph->callers.items[node->callers.first + i].inlined;
    if (inlined == 0)
        return NULL;
    return inlined == node->callers.count ? "(inline)" : "(partial-inline)";
}
