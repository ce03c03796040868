/* The endpoints that answer with rows of functions: top, callers and callees, source, changes. */
#include <string.h>

#include "report/listing.h"
#include "ui/flame_json.h"
#include "ui/search.h"
#include "ui/selection.h"

enum { FIRST_ROWS = 200 };

/* A row of any table, reduced to what it is sorted by. */
struct sortable_row {
    const void *row;
    const char *name;
    bool is_noise;
    int64_t size;
};

typedef VEC(struct sortable_row) ranking;

/* "flat", "cum" or "name", after '-' if reversed. */
static bool sorts_by(const struct api_call *call, const char *key)
{
    const char *sort = call_text(call, "sort");
    return sort != NULL && strcmp(sort + (*sort == '-'), key) == 0;
}

static int by_name(const void *first, const void *second)
{
    const struct sortable_row *a = first;
    const struct sortable_row *b = second;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : COMPARE(a->row, b->row);
}

static int by_size(const void *first, const void *second)
{
    const struct sortable_row *a = first;
    const struct sortable_row *b = second;
    if (a->is_noise != b->is_noise)
        return COMPARE(a->is_noise, b->is_noise);
    return a->size != b->size ? COMPARE(b->size, a->size) : by_name(a, b);
}

typedef void row_writer(struct json *json, const void *row, const void *table);

/* Searches, sorts and frees the rows, and writes the first as "rows", with "row_count". */
static bool put_rows(const struct api_call *call, ranking *rows, row_writer *put, const void *table)
{
    int64_t limit = FIRST_ROWS;
    if (!call_number(call, "rows", &limit)) {
        VEC_FREE(rows);
        return false;
    }
    struct search_query search = search_start(call_text(call, "search"));
    size_t count = 0;
    VEC_EACH (row, rows)
        if (search_finds(&search, row->name))
            rows->items[count++] = *row;
    rows->count = count;
    search_end(&search);
    VEC_SORT(rows, sorts_by(call, "name") ? by_name : by_size);

    const char *sort = call_text(call, "sort");
    bool reversed = sort != NULL && *sort == '-';
    json_int(call->json, "row_count", (int64_t)count);
    json_begin_array(call->json, "rows");
    for (size_t i = 0; i < count && i < (size_t)limit; i++) {
        const struct sortable_row *row = &rows->items[reversed ? count - 1 - i : i];
        json_begin_object(call->json, NULL);
        json_string(call->json, "name", row->name);
        put(call->json, row->row, table);
        json_end_object(call->json);
    }
    json_end_array(call->json);
    VEC_FREE(rows);
    return true;
}

static void put_node(struct json *json, const void *row, const void *table)
{
    const struct graph_node *node = row;
    const struct graph *graph = table;
    json_int(json, "flat", view_scale(graph->view, node->flat));
    json_int(json, "cum", view_scale(graph->view, node->cum));
    json_bool(json, "inlined", graph_inlining(graph, node) != NULL);
    flame_json_put_origin(json, node->frame);
}

bool api_top(const struct api_call *call)
{
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    const struct graph *graph = selection_graph(selection, EDGES_INLINING);
    bool by_cum = sorts_by(call, "cum");
    ranking rows = {0};
    for (size_t i = 0; i < graph->shown; i++) {
        const struct graph_node *node = &graph->nodes.items[i];
        VEC_PUSH(&rows, (struct sortable_row){node, node->frame->name, false,
                                              llabs(by_cum ? node->cum : node->flat)});
    }
    selection_put_measures(call, selection);
    return put_rows(call, &rows, put_node, graph);
}

/* Writes the row of the function that the call names, else of the heaviest, as "function". */
static const struct graph_node *put_subject(const struct api_call *call, const struct graph *graph)
{
    const char *name = call_text(call, "function");
    const struct graph_node *subject = NULL;
    for (size_t i = 0; i < graph->shown; i++) {
        const struct graph_node *node = &graph->nodes.items[i];
        if (name != NULL && strcmp(node->frame->name, name) == 0) {
            subject = node;
            break;
        }
        if (subject == NULL && (name == NULL || strcmp(node->frame->function, name) == 0))
            subject = node;
    }
    if (subject != NULL) {
        json_begin_object(call->json, "function");
        json_string(call->json, "name", subject->frame->name);
        put_node(call->json, subject, graph);
        json_end_object(call->json);
    }
    return subject;
}

static void put_edge(struct json *json, const void *row, const void *view)
{
    const struct graph_edge *edge = row;
    json_int(json, "value", view_scale(view, view_mean(edge->sum, edge->count)));
    json_bool(json, "inlined", edge->inlined);
}

static bool put_calls(const struct api_call *call, const struct graph *graph,
                      const struct graph_node *node, bool callers)
{
    struct edge_run run = callers ? node->callers : node->callees;
    ranking rows = {0};
    for (size_t i = run.first; i < run.first + run.count; i++) {
        const struct graph_edge *edge = &(callers ? graph->callers.items : graph->callees.items)[i];
        const struct frame *other = graph->nodes.items[callers ? edge->caller : edge->callee].frame;
        VEC_PUSH(&rows, (struct sortable_row){edge, other->name, false, llabs(edge->sum)});
    }
    json_begin_object(call->json, callers ? "callers" : "callees");
    if (!put_rows(call, &rows, put_edge, graph->view))
        return false;
    json_end_object(call->json);
    return true;
}

bool api_calls(const struct api_call *call)
{
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    const struct graph *graph = selection_graph(selection, EDGES_ALL);
    selection_put_measures(call, selection);
    const struct graph_node *subject = put_subject(call, graph);
    return subject == NULL ||
           (put_calls(call, graph, subject, true) && put_calls(call, graph, subject, false));
}

static const char *source_problem(const struct viewer *viewer, const struct routine *routine)
{
    if (*routine->function == '\0')
        return "The profile has only addresses here. Give the program's file before it: "
               "sonde web BINARY SOURCE";
    if (*routine->file == '\0')
        return "The profile has no source positions for this function. Build it with -g, or "
               "install its debug symbols, and record again.";
    if (viewer->source_path == NULL)
        return "Source is read only from folders that you allow: start with "
               "sonde web -source_path DIR SOURCE";
    return routine->problem != NULL ? routine->problem : routine->doubt;
}

static void put_routine(const struct api_call *call, const struct view *view,
                        const struct routine *routine)
{
    struct json *json = call->json;
    json_begin_object(json, NULL);
    json_string(json, "path", routine->file);
    json_string(json, "problem", source_problem(call->viewer, routine));
    json_begin_array(json, "lines");
    VEC_EACH (line, &routine->lines) {
        json_begin_object(json, NULL);
        json_int(json, "line", line->number);
        json_int(json, "flat", view_scale(view, line->flat));
        json_int(json, "cum", view_scale(view, line->cum));
        json_string(json, "text", line->text);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static struct pattern *exact_pattern(const char *name)
{
    struct buffer expression = {0};
    for (const char *at = name; *at != '\0'; at++) {
        if (strchr("\\^$.*+?()[]{}|", *at) != NULL)
            buffer_putc(&expression, '\\');
        buffer_putc(&expression, *at);
    }
    struct pattern *pattern = pattern_compile_whole(buffer_text(&expression), NULL);
    buffer_free(&expression);
    return pattern;
}

bool api_source(const struct api_call *call)
{
    struct sample_selection *selection = selection_of(call);
    struct sample_selection *lines = selection ? selection_by_line(call) : NULL;
    if (lines == NULL)
        return false;
    selection_put_measures(call, selection);
    const struct graph_node *subject = put_subject(call, selection_graph(selection, EDGES_NONE));
    struct pattern *pattern = subject ? exact_pattern(subject->frame->function) : NULL;
    struct listing listing;
    listing_build(&listing, &lines->view, pattern, SOURCE_CONFINED);
    json_begin_array(call->json, "files");
    VEC_EACH (routine, &listing.routines)
        put_routine(call, &lines->view, routine);
    json_end_array(call->json);
    listing_free(&listing);
    pattern_destroy(pattern);
    return true;
}

bool api_instructions(const struct api_call *call)
{
    if (call->viewer->disassemble == NULL)
        return http_fail(call->response, HTTP_NOT_FOUND, "Only `sonde web` shows instructions.");
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    const struct graph_node *subject = put_subject(call, selection_graph(selection, EDGES_NONE));
    struct pattern *pattern = subject ? exact_pattern(subject->frame->function) : NULL;
    struct buffer assembly = {0};
    struct warnings warnings = {0};
    call->viewer->disassemble(&assembly, &selection->view, pattern, &warnings);
    json_string(call->json, "assembly", buffer_text(&assembly));
    call_put_warnings(call, &warnings);
    warnings_free(&warnings);
    buffer_free(&assembly);
    pattern_destroy(pattern);
    return true;
}

static void put_change(struct json *json, const char *key, const struct view *view,
                       const struct change *change)
{
    json_begin_object(json, key);
    json_int(json, "base", view_scale(view, change->before));
    json_int(json, "value", view_scale(view, change->after));
    json_bool(json, "is_noise", change_is_noise(change));
    json_end_object(json);
}

static void put_diff_row(struct json *json, const void *row, const void *view)
{
    const struct diff_row *changes = row;
    put_change(json, "flat", view, &changes->flat);
    put_change(json, "cum", view, &changes->cum);
}

bool api_compare(const struct api_call *call)
{
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    const struct diff *diff = selection_diff(selection);
    bool by_cum = sorts_by(call, "cum");
    ranking rows = {0};
    VEC_EACH (row, &diff->rows) {
        const struct change *change = by_cum ? &row->cum : &row->flat;
        VEC_PUSH(&rows, (struct sortable_row){row, row->frame->name, change_is_noise(change),
                                              llabs(change_size(change))});
    }
    selection_put_measures(call, selection);
    put_change(call->json, "sum", diff->view, &diff->total);
    return put_rows(call, &rows, put_diff_row, diff->view);
}
