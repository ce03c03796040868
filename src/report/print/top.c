/* top.c: the table of functions, alone and with each one's callers and callees. */
#include "report/print/print.h"

#define TREE_NODES 80
#define TREE_RULE "----------------------------------------------------------+-------------\n"

/* The five columns that both tables start with. */
static void put_values(struct text_output *output, const struct graph *graph,
                       const struct graph_node *node, int64_t *running_sum)
{
    const struct view *view = graph->view;
    *running_sum += node->flat;
    text_output_style(output, text_output_heat(node->flat, view->total));
    buffer_printf(&output->text, "%10s %s", view_label(view, node->flat, graph->unit).text,
                  text_output_percent(node->flat, view->total).text);
    text_output_style(output, STYLE_PLAIN);
    buffer_printf(&output->text, " %s %10s %s", text_output_percent(*running_sum, view->total).text,
                  view_label(view, node->cum, graph->unit).text,
                  text_output_percent(node->cum, view->total).text);
}

static void put_name(struct text_output *output, const struct graph_node *node, const char *note)
{
    text_put_printable(&output->text, node->frame->name);
    if (note != NULL) {
        text_output_style(output, STYLE_FAINT);
        buffer_printf(&output->text, " %s", note);
        text_output_style(output, STYLE_PLAIN);
    }
    buffer_putc(&output->text, '\n');
}

void print_top(struct text_output *output, const struct view *view)
{
    struct graph graph;
    graph_build(&graph, view, (struct graph_request){.edges = EDGES_INLINING});
    text_output_legend(output, &graph, false);
    text_output_heading(output, "      flat  flat%   sum%        cum   cum%");
    int64_t running_sum = 0;
    for (size_t i = 0; i < graph.shown; i++) {
        const struct graph_node *node = &graph.nodes.items[i];
        put_values(output, &graph, node, &running_sum);
        buffer_puts(&output->text, "  ");
        put_name(output, node, graph_inlining(&graph, node));
    }
    graph_free(&graph);
}

static void put_json_node(struct json *json, const struct view *view, const struct graph_node *node)
{
    text_output_json_frame(json, view, node->frame);
    json_int(json, "flat", view_scale(view, node->flat));
    json_int(json, "cum", view_scale(view, node->cum));
}

void print_top_json(struct text_output *output, const struct view *view)
{
    struct graph graph;
    graph_build(&graph, view, (struct graph_request){.edges = EDGES_NONE, .whole = true});
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "rows");
    for (size_t i = 0; i < graph.shown; i++) {
        json_begin_object(&json, NULL);
        put_json_node(&json, view, &graph.nodes.items[i]);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
    graph_free(&graph);
}

struct tree {
    struct view view;
    struct graph graph;
    VEC(const struct graph_node *) rows;
};

static void tree_free(struct tree *tree)
{
    graph_free(&tree->graph);
    VEC_FREE(&tree->rows);
}

static bool tree_build(struct tree *tree, const struct view *view, struct pattern *only, bool whole)
{
    *tree = (struct tree){.view = *view};
    tree->view.options.trim &= only == NULL;
    graph_build(&tree->graph, &tree->view,
                (struct graph_request){EDGES_ALL, whole ? 0 : TREE_NODES, whole, NULL});
    for (size_t i = 0; i < tree->graph.shown; i++)
        if (only == NULL || pattern_matches(only, tree->graph.nodes.items[i].frame->name))
            VEC_PUSH(&tree->rows, &tree->graph.nodes.items[i]);
    if (only == NULL || tree->rows.count > 0)
        return true;
    tree_free(tree);
    return false;
}

enum call_direction { CALLERS, CALLEES };

/* The node's edge number `which`, or NULL after the last. `other` receives its other end. */
static const struct graph_edge *call_of(const struct graph *graph, const struct graph_node *node,
                                        enum call_direction direction, size_t which,
                                        const struct graph_node **other)
{
    struct edge_run run = direction == CALLERS ? node->callers : node->callees;
    if (which == run.count)
        return NULL;
    const struct graph_edge *edge =
        (direction == CALLERS ? graph->callers.items : graph->callees.items) + run.first + which;
    *other = &graph->nodes.items[direction == CALLERS ? edge->caller : edge->callee];
    return edge;
}

static void put_calls(struct text_output *output, const struct graph *graph,
                      const struct graph_node *node, enum call_direction direction)
{
    const struct graph_edge *edge;
    const struct graph_node *other;
    for (size_t i = 0; (edge = call_of(graph, node, direction, i, &other)) != NULL; i++) {
        buffer_printf(&output->text, "%50s %s |   ",
                      view_label(graph->view, edge->sum, graph->unit).text,
                      text_output_percent(edge->sum, node->cum).text);
        put_name(output, other, edge->inlined ? "(inline)" : NULL);
    }
}

bool print_tree(struct text_output *output, const struct view *view, struct pattern *only)
{
    struct tree tree;
    if (!tree_build(&tree, view, only, false))
        return false;
    text_output_legend(output, &tree.graph, false);
    buffer_puts(&output->text, TREE_RULE);
    text_output_heading(
        output, "      flat  flat%   sum%        cum   cum%   calls calls% + context \t \t ");
    int64_t running_sum = 0;
    VEC_EACH (row, &tree.rows) {
        buffer_puts(&output->text, TREE_RULE);
        put_calls(output, &tree.graph, *row, CALLERS);
        put_values(output, &tree.graph, *row, &running_sum);
        buffer_puts(&output->text, "                | ");
        put_name(output, *row, NULL);
        put_calls(output, &tree.graph, *row, CALLEES);
    }
    if (tree.rows.count > 0)
        buffer_puts(&output->text, TREE_RULE);
    tree_free(&tree);
    return true;
}

static void put_json_calls(struct json *json, const struct graph *graph,
                           const struct graph_node *node, enum call_direction direction)
{
    const struct graph_edge *edge;
    const struct graph_node *other;
    json_begin_array(json, direction == CALLERS ? "callers" : "callees");
    for (size_t i = 0; (edge = call_of(graph, node, direction, i, &other)) != NULL; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", other->frame->name);
        json_int(json, "value", view_scale(graph->view, view_mean(edge->sum, edge->count)));
        json_bool(json, "inline", edge->inlined);
        json_end_object(json);
    }
    json_end_array(json);
}

bool print_tree_json(struct text_output *output, const struct view *view, struct pattern *only)
{
    struct tree tree;
    if (!tree_build(&tree, view, only, true))
        return false;
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "rows");
    VEC_EACH (row, &tree.rows) {
        json_begin_object(&json, NULL);
        put_json_node(&json, view, *row);
        put_json_calls(&json, &tree.graph, *row, CALLERS);
        put_json_calls(&json, &tree.graph, *row, CALLEES);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
    tree_free(&tree);
    return true;
}
