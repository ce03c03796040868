/* dot.c: the call graph, in Graphviz's language. */
#include <math.h>
#include <string.h>

#include "report/print/picture.h"
#include "report/print/text_output.h"

#define DRAWN_NODES 80
#define LABEL_WIDTH 24    /* A name breaks at the first good place after this many bytes. */
#define LONGEST_NAME 1000 /* Graphviz refuses very long strings. */

/* For inside double quotes. Graphviz reads both backslashes and HTML entities there. */
static void put_quoted(struct buffer *out, const char *text, size_t length)
{
    char *part = xstrndup(text, length);
    struct buffer printable = {0};
    text_put_printable(&printable, part);
    for (const char *at = buffer_text(&printable); *at != '\0'; at++) {
        if (*at == '"' || *at == '\\')
            buffer_putc(out, '\\');
        buffer_putc(out, *at);
        if (*at == '&')
            buffer_puts(out, "amp;");
    }
    buffer_free(&printable);
    free(part);
}

/* Template arguments would make a box wider than the page; the tooltip has them. */
static void put_without_arguments(struct buffer *out, const char *name)
{
    int depth = 0;
    const char *last_close = strrchr(name, '>');
    for (const char *at = name; *at != '\0'; at++) {
        bool opens = *at == '<' && at > name && last_close != NULL && at < last_close &&
                     (at - name < 8 || strncmp(at - 8, "operator", 8) != 0) && at[-1] != '<';
        if (opens && depth++ == 0)
            buffer_puts(out, "<…");
        depth -= depth > 0 && *at == '>' && at[-1] != '-';
        if (depth == 0)
            buffer_putc(out, *at);
    }
}

static void put_wrapped_name(struct buffer *out, const char *name)
{
    struct buffer brief = {0};
    if (strlen(name) > (size_t)2 * LABEL_WIDTH)
        put_without_arguments(&brief, name);
    else
        buffer_puts(&brief, name);
    brief.size = brief.size < LONGEST_NAME ? brief.size : LONGEST_NAME;
    for (const char *line = buffer_text(&brief); *line != '\0';) {
        size_t length = strnlen(line, LABEL_WIDTH);
        length += strcspn(line + length, ":./ ");
        length += strspn(line + length, ":./ ");
        put_quoted(out, line, length);
        buffer_puts(out, "\\n");
        line += length;
    }
    buffer_free(&brief);
}

static double share_of(int64_t value, int64_t total)
{
    return total != 0 ? fmin(1, fabs((double)value / (double)total)) : 0;
}

/* From grey to red as the value grows, or to blue as it falls below zero. */
static void put_color(struct buffer *out, const char *attribute, int64_t value, int64_t total,
                      bool is_fill)
{
    double heat = sqrt(share_of(value, total));
    buffer_printf(out, " %s=\"%.2f %.2f %.2f\"", attribute, value < 0 ? 0.6 : 0.02,
                  is_fill ? 0.25 * heat : heat, is_fill ? 0.97 : 0.6 + 0.1 * heat);
}

static void put_legend(struct buffer *out, const struct graph *graph)
{
    struct text_output legend = {0};
    text_output_legend(&legend, graph, true);
    buffer_puts(out, "  legend [shape=note fontsize=12 tooltip=\" \" label=\"");
    for (const char *line = buffer_text(&legend.text); *line != '\0';) {
        size_t length = strcspn(line, "\n");
        put_quoted(out, line, length < 120 ? length : 120);
        buffer_puts(out, length > 120 ? "…\\l" : "\\l");
        line += length + 1;
    }
    buffer_puts(out, "\" fillcolor=white];\n");
    buffer_free(&legend.text);
}

static void put_value(struct buffer *out, const struct graph *graph, int64_t value)
{
    struct short_text label = view_label(graph->view, value, graph->unit);
    put_quoted(out, label.text, sizeof label.text);
    buffer_printf(out, " (%s)", text_output_share(value, graph->view->total).text);
}

static void put_node(struct buffer *out, const struct graph *graph, size_t index, int64_t top_flat,
                     int smallest_type)
{
    const struct graph_node *node = &graph->nodes.items[index];
    buffer_printf(out, "  N%zu [id=\"node%zu\" label=\"", index + 1, index + 1);
    put_wrapped_name(out, node->frame->name);
    if (node->flat != 0)
        put_value(out, graph, node->flat);
    else
        buffer_putc(out, '0');
    if (node->cum != node->flat) {
        buffer_puts(out, node->flat != 0 ? "\\nof " : " of ");
        put_value(out, graph, node->cum);
    }
    buffer_puts(out, "\" tooltip=\"");
    put_quoted(out, node->frame->name, LONGEST_NAME);
    buffer_printf(out, "\" fontsize=%.0f",
                  smallest_type + (24 - smallest_type) * sqrt(share_of(node->flat, top_flat)));
    put_color(out, "color", node->cum, graph->view->total, false);
    put_color(out, "fillcolor", node->cum, graph->view->total, true);
    buffer_puts(out, "];\n");
}

static void put_edge(struct buffer *out, const struct graph *graph, const struct graph_edge *edge)
{
    int64_t value = view_mean(edge->sum, edge->count);
    double share = share_of(value, graph->view->total);
    struct short_text label = view_label(graph->view, value, graph->unit);
    buffer_printf(out, "  N%u -> N%u [label=\" ", edge->caller + 1, edge->callee + 1);
    put_quoted(out, label.text, sizeof label.text);
    buffer_printf(out, "%s\" weight=%.0f penwidth=%.1f%s", edge->inlined ? "\\n (inline)" : "",
                  1 + 100 * share, 1 + 5 * share, edge->indirect ? " style=dashed" : "");
    put_color(out, "color", value, graph->view->total, false);
    buffer_puts(out, "];\n");
}

static size_t put_graph(struct buffer *out, const struct view *view, bool is_for_page,
                        const char *kept)
{
    struct graph drawn;
    struct graph *graph = &drawn;
    graph_build(
        graph, view,
        (struct graph_request){.edges = EDGES_DRAWN, .nodecount = DRAWN_NODES, .kept = kept});
    buffer_printf(out,
                  "digraph calls {\n"
                  "  node [shape=box style=filled fontname=Helvetica];\n"
                  "  edge [fontname=Helvetica fontsize=%d];\n",
                  is_for_page ? 13 : 10);
    if (is_for_page)
        buffer_puts(out, "  ranksep=0.2;\n");
    else
        put_legend(out, graph);
    int64_t top_flat = 0;
    VEC_EACH (node, &graph->nodes)
        top_flat = llabs(node->flat) > top_flat ? llabs(node->flat) : top_flat;
    for (size_t i = 0; i < graph->shown; i++)
        put_node(out, graph, i, top_flat, is_for_page ? 13 : 9);
    VEC_EACH (edge, &graph->callees)
        put_edge(out, graph, edge);
    buffer_puts(out, "}\n");
    size_t left_out = graph->dropped_nodes + graph->candidates - graph->shown;
    graph_free(graph);
    return left_out;
}

void picture_dot(struct buffer *out, const struct view *view)
{
    put_graph(out, view, false, NULL);
}

size_t picture_dot_for_page(struct buffer *out, const struct view *view, const char *kept)
{
    return put_graph(out, view, true, kept);
}
