#include "report/graph.h"

#include <math.h>
#include <string.h>

#include "report/edges.h"
#include "report/flame.h"

#define NO_FRAME UINT32_MAX
#define MANY_FRAMES (UINT32_MAX - 1)

enum { LOCATIONS_AHEAD = 24 };

/* Nearly every run has one frame or two. Those take one look-up here, against two in the table. */
struct short_run {
    uint32_t outer;
    uint32_t inlined; /* Or NO_FRAME, or MANY_FRAMES. */
};

/* Apart from the other totals, so that more of them fit the cache. */
struct frame_cum {
    int64_t value;
    size_t last_sample; /* Plus one. */
};

/* Each by frame. */
struct frame_totals {
    struct frame_cum *cum;
    int64_t *flat, *inlined;
};

static struct short_run *list_short_runs(const struct view *view)
{
    struct short_run *runs = xcalloc(view->profile->locations.count, sizeof *runs);
    for (size_t i = 0; i < view->profile->locations.count; i++) {
        const uint32_t *frames = view->table.runs.items + view->table.starts[i];
        size_t length = view->table.starts[i + 1] - view->table.starts[i];
        runs[i].outer = frames[0];
        runs[i].inlined = length == 1 ? NO_FRAME : length == 2 ? frames[1] : MANY_FRAMES;
    }
    return runs;
}

static inline uint32_t innermost(const struct frame_table *table,
                                 const struct short_run *short_runs, uint32_t location)
{
    struct short_run run = short_runs[location];
    if (run.inlined == MANY_FRAMES)
        return table->runs.items[table->starts[location + 1] - 1];
    return run.inlined != NO_FRAME ? run.inlined : run.outer;
}

static inline void add_cum(struct frame_cum *cum, size_t sample, int64_t value)
{
    cum->value += cum->last_sample != sample + 1 ? value : 0;
    cum->last_sample = sample + 1;
}

static inline void add_inlined(struct frame_totals totals, uint32_t frame, size_t sample,
                               int64_t value)
{
    add_cum(&totals.cum[frame], sample, value);
    totals.inlined[frame] = view_add(totals.inlined[frame], llabs(value));
}

/* Sums column `index` for each frame. Also gives the frames that some sample reaches. */
static struct frame_totals sum_frames(const struct view *view, size_t index)
{
    const struct profile *profile = view->profile;
    const struct frame_table *table = &view->table;
    struct frame_totals totals = {xcalloc(table->frames.count, sizeof *totals.cum),
                                  xcalloc(table->frames.count, sizeof *totals.flat),
                                  xcalloc(table->frames.count, sizeof *totals.inlined)};
    struct short_run *short_runs = list_short_runs(view);
    const uint32_t *all_end = profile->frames.items + profile->frames.count;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t value = profile_values(profile, sample)[index];
        const uint32_t *leaf = profile_frames(profile, sample);
        const uint32_t *end = leaf + profile->samples.items[sample].frame_count;
        if (leaf < end)
            totals.flat[innermost(table, short_runs, *leaf)] += value;
        for (const uint32_t *at = leaf; at < end; at++) {
            if (all_end - at > LOCATIONS_AHEAD)
                __builtin_prefetch(&short_runs[at[LOCATIONS_AHEAD]]);
            struct short_run run = short_runs[*at];
            add_cum(&totals.cum[run.outer], sample, value);
            if (run.inlined < MANY_FRAMES)
                add_inlined(totals, run.inlined, sample, value);
            else if (run.inlined == MANY_FRAMES)
                for (size_t i = table->starts[*at] + 1; i < table->starts[*at + 1]; i++)
                    add_inlined(totals, table->runs.items[i], sample, value);
        }
    }
    free(short_runs);
    return totals;
}

static void free_totals(struct frame_totals *totals)
{
    free(totals->cum);
    free(totals->flat);
    free(totals->inlined);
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
    bool mean = view->options.mean;
    struct frame_totals sums = sum_frames(view, view->index);
    struct frame_totals counts = mean ? sum_frames(view, 0) : (struct frame_totals){0};
    for (size_t i = 0; i < view->table.frames.count; i++) {
        if (sums.cum[i].last_sample == 0)
            continue;
        struct graph_node node = {
            .frame = view_frame(view, i),
            .flat_sum = sums.flat[i],
            .cum_sum = sums.cum[i].value,
            .flat_count = mean ? counts.flat[i] : 0,
            .cum_count = mean ? counts.cum[i].value : 0,
            .inlined_weight = sums.inlined[i],
        };
        node.flat = view_mean(node.flat_sum, node.flat_count);
        node.cum = view_mean(node.cum_sum, node.cum_count);
        VEC_PUSH(&graph->nodes, node);
        if (is_worth_showing(graph, &node)) {
            graph->nodes.items[graph->nodes.count - 1] = graph->nodes.items[graph->shown];
            graph->nodes.items[graph->shown++] = node;
        }
    }
    free_totals(&sums);
    free_totals(&counts);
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
    edges_collect(graph);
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
    int64_t cutoff = cutoff_for(sum, graph->edgefraction);
    if (edges == EDGES_INLINING)
        edges_collect_inlining(graph, cutoff);
    else
        edges_collect(graph);
    edges_arrange(graph, cutoff);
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
