#include "report/listing.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "report/graph.h"

#define MARGIN 5 /* Lines shown around those with samples. */

struct source_text {
    const char *found, *problem;
    VEC(const char *) lines;
};

struct listing_builder {
    struct listing *listing;
    const struct view *view;
    enum source_reach reach;
    struct intern files;
    VEC(struct source_text) sources; /* By index in `files`. */
};

static const char *keep(struct listing_builder *builder, const char *text)
{
    return arena_copy(&builder->listing->texts, text, strlen(text));
}

static void split_lines(struct source_text *source, char *text, size_t size)
{
    char *end = text + size;
    text += text_mark_length(text);
    while (text < end) {
        VEC_PUSH(&source->lines, text);
        while (text < end && *text != '\n' && *text != '\r')
            text++;
        size_t ending = text[0] == '\r' && text[1] == '\n' ? 2 : 1;
        *text = '\0';
        text += ending;
    }
}

static const struct source_text *source_of(struct listing_builder *builder, const char *file)
{
    uint32_t index = intern_add_text(&builder->files, file);
    if (index == builder->sources.count) {
        struct source_text source = {0};
        struct buffer text = {0};
        struct error err;
        char *found =
            path_read_source(file, builder->view->options.source_path, builder->reach, &text, &err);
        if (found != NULL) {
            source.found = keep(builder, found);
            split_lines(&source,
                        arena_copy(&builder->listing->texts, buffer_text(&text), text.size),
                        text.size);
        } else {
            source.problem = keep(builder, err.message);
        }
        VEC_PUSH(&builder->sources, source);
        buffer_free(&text);
        free(found);
    }
    return &builder->sources.items[index];
}

static void add_line(struct routine *routine, const struct source_text *source, int64_t number)
{
    bool exists = number >= 1 && (size_t)number <= source->lines.count;
    VEC_PUSH(&routine->lines, (struct listing_line){
                                  .number = (int32_t)number,
                                  .text = exists ? source->lines.items[number - 1] : NULL,
                              });
}

/* Adds the lines of the file from `*next` to `last`. */
static void add_context(struct routine *routine, const struct source_text *source, int64_t *next,
                        int64_t last)
{
    for (; *next <= last && (size_t)*next <= source->lines.count; ++*next)
        add_line(routine, source, *next);
}

/* The values of some nodes together. */
static struct listing_line add_up(const struct graph_node *nodes, size_t count)
{
    struct graph_node sum = {0};
    for (size_t i = 0; i < count; i++) {
        sum.flat_sum += nodes[i].flat_sum;
        sum.flat_count += nodes[i].flat_count;
        sum.cum_sum = view_add(sum.cum_sum, nodes[i].cum_sum);
        sum.cum_count = view_add(sum.cum_count, nodes[i].cum_count);
    }
    return (struct listing_line){.flat = view_mean(sum.flat_sum, sum.flat_count),
                                 .cum = view_mean(sum.cum_sum, sum.cum_count)};
}

/* The nodes are in order of line. */
static void annotate(struct routine *routine, const struct source_text *source,
                     const struct graph_node *nodes, size_t count)
{
    int64_t next = INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = nodes[i].frame;
        int64_t start = frame->start_line > 0 ? frame->start_line : (int64_t)frame->line - MARGIN;
        if (frame->line > 0 && start < next)
            next = start > 1 ? start : 1;
    }
    for (size_t i = 0, end = 0; i < count; i = end) {
        int64_t number = nodes[i].frame->line;
        while (end < count && nodes[end].frame->line == number)
            end++;
        add_context(routine, source, &next, number - 1);
        add_line(routine, source, number);
        next = number >= next ? number + 1 : next;
        struct listing_line *line = &routine->lines.items[routine->lines.count - 1];
        struct listing_line values = add_up(nodes + i, end - i);
        line->flat = values.flat;
        line->cum = values.cum;
    }
    int64_t last = nodes[count - 1].frame->line;
    add_context(routine, source, &next, last + MARGIN);
    routine->found = source->found;
    routine->problem = source->problem;
    if (source->found != NULL && last > (int64_t)source->lines.count)
        routine->problem = "the file is shorter than the one that was compiled";
}

/* In whole seconds, which is all that some file systems and archives keep. 0 if unknown. */
static int64_t time_of_change(const char *path)
{
    struct stat status;
    return *path == '/' && stat(path, &status) == 0 ? status.st_mtime : 0;
}

/* A profile has no digest of the source, so only the times can tell. */
static const char *doubt_about(const char *source, const char *binary,
                               const struct profile *profile)
{
    int64_t edited = time_of_change(source);
    int64_t built = time_of_change(binary);
    if (built > 0 && edited > built)
        return "the file was written after the program was built, so the costs may stand beside "
               "the wrong lines";
    if (profile->time_ns > 0 && edited > profile->time_ns / NS_PER_S)
        return "the file was written after the profile was taken, so the costs may stand beside "
               "the wrong lines";
    return NULL;
}

static void add_routine(struct listing_builder *builder, const struct graph_node *nodes,
                        size_t count)
{
    struct listing_line values = add_up(nodes, count);
    struct routine routine = {.function = nodes->frame->function,
                              .file = nodes->frame->file,
                              .flat = values.flat,
                              .cum = values.cum};
    if (*routine.file != '\0')
        annotate(&routine, source_of(builder, routine.file), nodes, count);
    if (routine.found != NULL)
        routine.doubt = doubt_about(routine.found, nodes->frame->binary, builder->view->profile);
    VEC_PUSH(&builder->listing->routines, routine);
}

static int by_routine(const struct graph_node *a, const struct graph_node *b)
{
    int order = strcmp(a->frame->function, b->frame->function);
    return order != 0 ? order : strcmp(a->frame->file, b->frame->file);
}

static int by_line(const void *first, const void *second)
{
    const struct graph_node *a = first;
    const struct graph_node *b = second;
    int order = by_routine(a, b);
    return order != 0 ? order : COMPARE(a->frame->line, b->frame->line);
}

void listing_build(struct listing *listing, const struct view *view, struct pattern *functions,
                   enum source_reach reach)
{
    *listing = (struct listing){0};
    struct view untrimmed = *view;
    untrimmed.options.trim = false;
    struct graph graph;
    graph_build(&graph, &untrimmed, (struct graph_request){.edges = EDGES_NONE});
    VEC(struct graph_node) nodes = {0};
    for (size_t i = 0; i < graph.shown; i++)
        if (pattern_matches(functions, graph.nodes.items[i].frame->function))
            VEC_PUSH(&nodes, graph.nodes.items[i]);
    graph_free(&graph);
    VEC_SORT(&nodes, by_line);

    struct listing_builder builder = {.listing = listing, .view = view, .reach = reach};
    for (size_t first = 0, end = 0; first < nodes.count; first = end) {
        while (end < nodes.count && by_routine(&nodes.items[first], &nodes.items[end]) == 0)
            end++;
        add_routine(&builder, nodes.items + first, end - first);
    }
    VEC_EACH (source, &builder.sources)
        VEC_FREE(&source->lines);
    VEC_FREE(&builder.sources);
    intern_free(&builder.files);
    VEC_FREE(&nodes);
}

void listing_free(struct listing *listing)
{
    VEC_EACH (routine, &listing->routines)
        VEC_FREE(&routine->lines);
    VEC_FREE(&listing->routines);
    arena_free(&listing->texts);
}
