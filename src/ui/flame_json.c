#include "ui/flame_json.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "profile/code_kind.h"
#include "report/paths.h"
#include "ui/search.h"

/* A node of the tree, and where its left edge lies. */
struct placed_node {
    uint32_t node;
    int64_t start;
};

typedef VEC(struct placed_node) box_list;

struct flame_writer {
    struct json *json;
    struct flame *flame;
    const struct diff *diff;
    bool *matches;             /* By frame; NULL without a search. */
    struct map sent;           /* Place in `sent_frames`, by frame, kind and inlining. */
    VEC(uint32_t) sent_frames; /* For each frame that is sent, a node that has it. */
    size_t count;
    bool trimmed;
};

/* FNV-1a. Shared links hold these keys, so they must never change. */
static struct short_text key_of(const struct frame *frame)
{
    uint32_t hash = 2166136261U;
    for (const char *at = frame->name; *at != '\0'; at++)
        hash = (hash ^ (unsigned char)*at) * 16777619U;
    struct short_text key;
    snprintf(key.text, sizeof key.text, "%x", hash);
    return key;
}

static const struct flame_node *node_at(const struct flame_writer *writer, uint32_t node)
{
    return &writer->flame->nodes.items[node];
}

static int widest_first(const void *first, const void *second, void *writer)
{
    const struct placed_node *a = first;
    const struct placed_node *b = second;
    int order =
        COMPARE(flame_width(node_at(writer, b->node)), flame_width(node_at(writer, a->node)));
    return order != 0 ? order : COMPARE(a->node, b->node);
}

/* Replaces `children` with those at least `min_width` wide, placed from the left. Returns the
 * width of the others. */
static int64_t place_children(struct flame_writer *writer, struct placed_node box,
                              int64_t min_width, box_list *children)
{
    flame_expand(writer->flame, box.node);
    const struct flame_node *node = node_at(writer, box.node);
    int64_t narrow = 0;
    children->count = 0;
    for (uint32_t i = node->first_child; i < node->first_child + node->child_count; i++) {
        if (flame_width(node_at(writer, i)) >= min_width)
            VEC_PUSH(children, (struct placed_node){.node = i});
        else
            narrow += flame_width(node_at(writer, i));
    }
    if (children->count > 1)
        qsort_r(children->items, children->count, sizeof box, widest_first, writer);
    int64_t start = box.start;
    VEC_EACH (child, children) {
        child->start = start;
        start += flame_width(node_at(writer, child->node));
    }
    return narrow;
}

static bool lists_key(const char *keys, const char *key)
{
    for (size_t length; keys != NULL && *keys != '\0'; keys += length + (keys[length] == ',')) {
        length = strcspn(keys, ",");
        if (strlen(key) == length && strncmp(keys, key, length) == 0)
            return true;
    }
    return false;
}

/* tagroot and tagleaf make functions whose file is the label's key. */
static bool is_label_key(const struct view *view, const char *file)
{
    return lists_key(view->options.filters.tagroot, file) ||
           lists_key(view->options.filters.tagleaf, file);
}

/* The key of the label that a node stands for, or NULL. A thread is often named as a function is,
 * and then the two share a frame: so the first row is judged by a sample's own location. */
static const char *label_key(const struct flame *flame, const struct flame_node *node)
{
    const struct profile *profile = flame->view->profile;
    const char *file = view_frame(flame->view, node->frame)->source_file;
    if (node->depth == 1) {
        const struct profile_sample *sample = &profile->samples.items[flame_sample(flame, node, 0)];
        size_t end = sample->first_frame + (flame->inverted ? 0 : sample->frame_count - 1);
        uint32_t at = profile->frames.items[end];
        const struct frame_table *table = &flame->view->table;
        const struct profile_location *location = &profile->locations.items[at];
        if (location->line_count == 1 && table->runs.items[table->starts[at]] == node->frame) {
            uint32_t function = profile->lines.items[location->first_line].function;
            file = profile_text(profile, profile->functions.items[function].file);
        }
    }
    return is_label_key(flame->view, file) ? file : NULL;
}

/* The root's frame is the first. */
static uint64_t sent_frame_of(struct flame_writer *writer, uint32_t index)
{
    if (index == FLAME_ROOT)
        return 0;
    const struct flame_node *node = node_at(writer, index);
    bool is_label = label_key(writer->flame, node) != NULL;
    struct map_entry *sent =
        map_insert(&writer->sent, (uint64_t)node->frame << 2 | is_label << 1 | node->inlined);
    if (sent->value == 0) {
        VEC_PUSH(&writer->sent_frames, index);
        sent->value = writer->sent_frames.count;
    }
    return sent->value;
}

static void put_box(struct flame_writer *writer, struct placed_node box, int64_t narrow)
{
    const struct view *view = writer->flame->view;
    const struct flame_node *node = node_at(writer, box.node);
    struct change change = {.after = view_mean(node->positive - node->negative, node->count)};
    if (writer->diff != NULL)
        change = diff_change_of(writer->diff, writer->flame, node);
    const int64_t fields[] = {
        node->depth,
        (int64_t)sent_frame_of(writer, box.node),
        box.start,
        flame_width(node),
        narrow,
        view_scale(view, change.after),
        view_scale(view, view_mean(node->self, node->self_count)),
        view_scale(view, change.before),
        writer->diff != NULL && change_is_noise(&change),
    };
    json_begin_array(writer->json, NULL);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_int(writer->json, NULL, fields[i]);
    json_end_array(writer->json);
    writer->count++;
    writer->trimmed |= narrow > 0;
}

/* Writes the boxes above the zoomed one, and returns that: the last on the path that exists. */
static struct placed_node put_ancestors(struct flame_writer *writer, const char *path)
{
    struct placed_node box = {.node = FLAME_ROOT};
    box_list children = {0};
    for (bool found = true; found && path != NULL && *path != '\0';) {
        size_t length = strcspn(path, ".");
        place_children(writer, box, 0, &children);
        found = false;
        for (size_t i = 0; !found && i < children.count; i++) {
            uint32_t frame = node_at(writer, children.items[i].node)->frame;
            struct short_text key = key_of(view_frame(writer->flame->view, frame));
            found = strlen(key.text) == length && strncmp(key.text, path, length) == 0;
            if (found) {
                put_box(writer, box, 0);
                box = children.items[i];
            }
        }
        path += length + (path[length] == '.');
    }
    VEC_FREE(&children);
    return box;
}

/* Each box before its children. */
static void put_descendants(struct flame_writer *writer, struct placed_node top, int64_t min_width)
{
    box_list pending = {0};
    box_list children = {0};
    VEC_PUSH(&pending, top);
    while (pending.count > 0) {
        struct placed_node box = pending.items[--pending.count];
        put_box(writer, box, place_children(writer, box, min_width, &children));
        while (children.count > 0)
            VEC_PUSH(&pending, children.items[--children.count]);
    }
    VEC_FREE(&children);
    VEC_FREE(&pending);
}

/* Native code is told apart further, by whose file it is. */
static const char *code_of(const struct frame *frame)
{
    enum code_kind kind = code_kind_of_file(frame->binary);
    if (kind != CODE_NATIVE)
        return code_kind_name(kind);
    if (*frame->binary != '\0' && runtime_is_system_file(frame->binary))
        return "system";
    return strstr(path_base(frame->binary), ".so") != NULL ? "library" : "program";
}

void flame_json_put_origin(struct json *json, const struct frame *frame)
{
    int32_t first_line = frame->start_line > 0 ? frame->start_line : frame->source_line;
    json_string(json, "file", frame->source_file);
    json_int(json, "line", frame->line > 0 ? frame->line : first_line);
    json_string(json, "library", path_base(frame->binary));
    json_string(json, "code", code_of(frame));
    json_string(json, "filter_text", frame->filter_text == frame->name ? NULL : frame->filter_text);
}

static void put_frame(const struct flame_writer *writer, const struct flame_node *node)
{
    struct json *json = writer->json;
    const struct frame *frame = view_frame(writer->flame->view, node->frame);
    json_begin_object(json, NULL);
    json_string(json, "key", key_of(frame).text);
    const char *label = label_key(writer->flame, node);
    if (label != NULL) {
        char *name = *frame->function ? xasprintf("%s = %s", label, frame->function)
                                      : xasprintf("no %s", label);
        json_string(json, "kind", "label");
        json_string(json, "name", name);
        free(name);
    } else {
        json_string(json, "kind", "function");
        json_string(json, "name", frame->name);
        flame_json_put_origin(json, frame);
    }
    if (node->inlined)
        json_bool(json, "inlined", true);
    if (writer->matches != NULL && writer->matches[node->frame])
        json_bool(json, "match", true);
    json_end_object(json);
}

static void put_frames(const struct flame_writer *writer)
{
    struct json *json = writer->json;
    json_begin_array(json, "frames");
    json_begin_object(json, NULL);
    json_string(json, "key", "");
    json_string(json, "kind", "root");
    json_string(json, "name", "all");
    json_end_object(json);
    VEC_EACH (node, &writer->sent_frames)
        put_frame(writer, node_at(writer, *node));
    json_end_array(json);
}

static bool *find_matches(const struct view *view, const char *text)
{
    bool *matches = xcalloc(view->table.frames.count + 1, sizeof *matches);
    struct search_query search = search_start(text);
    for (size_t i = 0; i < view->table.frames.count; i++)
        matches[i] = search_finds(&search, view_frame(view, i)->name);
    search_end(&search);
    return matches;
}

/* Counts from the samples, so that boxes too narrow to send count too. */
static int64_t matched_width(const struct flame_writer *writer, const struct flame_node *node)
{
    const struct view *view = writer->flame->view;
    const struct profile *profile = view->profile;
    bool *locations = xcalloc(profile->locations.count + 1, sizeof *locations);
    for (size_t i = 0; i < profile->locations.count; i++)
        for (uint32_t run = view->table.starts[i]; run < view->table.starts[i + 1]; run++)
            locations[i] |= writer->matches[view->table.runs.items[run]];
    int64_t width = 0;
    for (size_t i = 0; i < node->sample_count; i++) {
        size_t index = flame_sample(writer->flame, node, i);
        const struct profile_sample *sample = &profile->samples.items[index];
        bool matched = false;
        for (size_t depth = 0; !matched && depth < sample->frame_count; depth++)
            matched = locations[profile->frames.items[sample->first_frame + depth]];
        width += matched ? llabs(view_value(view, index)) : 0;
    }
    free(locations);
    return width;
}

size_t flame_json_put(struct json *json, struct flame *flame,
                      const struct flame_json_request *request)
{
    struct flame_writer writer = {
        .json = json,
        .flame = flame,
        .diff = request->diff,
        .matches = request->search ? find_matches(flame->view, request->search) : NULL,
    };
    json_begin_array(json, "boxes");
    struct placed_node zoomed = put_ancestors(&writer, request->zoom);
    int64_t width = flame_width(node_at(&writer, zoomed.node));
    put_descendants(&writer, zoomed, width / request->pixels + (width % request->pixels != 0));
    json_end_array(json);
    put_frames(&writer);
    json_bool(json, "compared", writer.diff != NULL);
    json_bool(json, "trimmed", writer.trimmed);
    if (writer.matches != NULL)
        json_int(json, "matched", matched_width(&writer, node_at(&writer, zoomed.node)));
    free(writer.matches);
    map_free(&writer.sent);
    VEC_FREE(&writer.sent_frames);
    return writer.count;
}
