#include "report/flame.h"

#include <string.h>

#define ENDED UINT32_MAX

/* A sample's place in its stack. The cursors of a node are a run, and those of its children are
 * runs within that. */
struct flame_cursor {
    int64_t value;
    uint32_t sample;
    uint32_t next, left;    /* In the profile's frames. */
    uint32_t run, run_left; /* In the table's runs. */
    uint32_t child;         /* Of the node being expanded, or ENDED. */
};

static void add_sample(const struct flame *flame, struct flame_node *node,
                       const struct flame_cursor *cursor)
{
    if (cursor->value > 0)
        node->positive += cursor->value;
    else
        node->negative -= cursor->value;
    node->count += view_count(flame->view, cursor->sample);
    node->sample_count++;
}

void flame_open(struct flame *flame, const struct view *view, bool inverted)
{
    const struct profile *profile = view->profile;
    *flame = (struct flame){
        .view = view,
        .inverted = inverted,
        .cursors = xcalloc(profile->samples.count + 1, sizeof(struct flame_cursor)),
        .spare = xcalloc(profile->samples.count + 1, sizeof(struct flame_cursor)),
        .child_of_frame = xcalloc(view->table.frames.count + 1, sizeof(uint32_t)),
    };
    struct flame_node root = {0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        struct flame_cursor cursor = {
            .value = view_value(view, i),
            .sample = i,
            .next = sample->first_frame + (inverted ? 0 : sample->frame_count - 1),
            .left = sample->frame_count,
        };
        if (cursor.value != 0) {
            flame->cursors[root.sample_count] = cursor;
            add_sample(flame, &root, &cursor);
        }
    }
    VEC_PUSH(&flame->nodes, root);
}

void flame_close(struct flame *flame)
{
    VEC_FREE(&flame->nodes);
    free(flame->cursors);
    free(flame->spare);
    free(flame->child_of_frame);
    *flame = (struct flame){0};
}

/* Moves to the next frame and returns it, or ENDED. */
static uint32_t advance(const struct flame *flame, struct flame_cursor *cursor, bool *inlined)
{
    const struct frame_table *table = &flame->view->table;
    uint32_t step = flame->inverted ? UINT32_MAX : 1;
    bool enters_location = cursor->run_left == 0;
    if (enters_location) {
        if (cursor->left == 0)
            return ENDED;
        uint32_t location = flame->view->profile->frames.items[cursor->next];
        cursor->next -= step;
        cursor->left--;
        cursor->run_left = table->starts[location + 1] - table->starts[location];
        cursor->run = table->starts[location] + (flame->inverted ? cursor->run_left - 1 : 0);
    }
    uint32_t frame = table->runs.items[cursor->run];
    cursor->run += step;
    cursor->run_left--;
    *inlined = flame->inverted ? cursor->run_left > 0 : !enters_location;
    return frame;
}

/* Stops just before `frame`. False if the stack has none. */
static bool seek(const struct flame *flame, struct flame_cursor *cursor, uint32_t frame)
{
    bool inlined;
    for (struct flame_cursor ahead = *cursor;; *cursor = ahead) {
        uint32_t next = advance(flame, &ahead, &inlined);
        if (next == frame || next == ENDED)
            return next == frame;
    }
}

void flame_open_from(struct flame *flame, const struct view *view, bool inverted, uint32_t frame)
{
    flame_open(flame, view, inverted);
    struct flame_node root = {0};
    for (size_t i = 0; i < flame->nodes.items[FLAME_ROOT].sample_count; i++) {
        struct flame_cursor cursor = flame->cursors[i];
        if (seek(flame, &cursor, frame)) {
            flame->cursors[root.sample_count] = cursor;
            add_sample(flame, &root, &cursor);
        }
    }
    flame->nodes.items[FLAME_ROOT] = root;
}

static void add_self(const struct flame *flame, struct flame_node *node,
                     const struct flame_cursor *cursor)
{
    node->self += cursor->value;
    node->self_count += view_count(flame->view, cursor->sample);
}

/* Whether a walk from the leaves is about to take the frame that was running. */
static bool is_before_leaf(const struct flame *flame, const struct flame_cursor *cursor)
{
    return flame->inverted && cursor->run_left == 0 &&
           cursor->left + flame->leaf_labels ==
               flame->view->profile->samples.items[cursor->sample].frame_count;
}

/* Appends the node's children, and points each cursor at its child. */
static void find_children(struct flame *flame, struct flame_node *node, uint32_t index)
{
    struct flame_cursor *cursors = flame->cursors + node->first_sample;
    const uint32_t *locations = flame->view->profile->frames.items;
    for (size_t i = 0; i < node->sample_count; i++) {
        /* The stacks lie all over memory. */
        if (i + 16 < node->sample_count && cursors[i + 16].left > 0)
            __builtin_prefetch(&locations[cursors[i + 16].next]);
        bool is_leaf = node->depth <= flame->leaf_labels && is_before_leaf(flame, &cursors[i]);
        bool inlined;
        uint32_t frame = advance(flame, &cursors[i], &inlined);
        cursors[i].child = ENDED;
        if (frame == ENDED) {
            if (!flame->inverted)
                add_self(flame, node, &cursors[i]);
            continue;
        }
        /* An entry from an earlier expansion is below first_child. */
        if (flame->child_of_frame[frame] < node->first_child) {
            flame->child_of_frame[frame] = flame->nodes.count;
            VEC_PUSH(&flame->nodes, (struct flame_node){.frame = frame,
                                                        .parent = index,
                                                        .depth = node->depth + 1,
                                                        .inlined = true});
        }
        cursors[i].child = flame->child_of_frame[frame];
        struct flame_node *child = &flame->nodes.items[cursors[i].child];
        child->inlined &= inlined;
        add_sample(flame, child, &cursors[i]);
        if (is_leaf)
            add_self(flame, child, &cursors[i]);
    }
    node->child_count = flame->nodes.count - node->first_child;
}

/* Orders the node's cursors by child, with those that ended last. */
static void group_cursors(struct flame *flame, const struct flame_node *node)
{
    struct flame_node *nodes = flame->nodes.items;
    uint32_t end = node->first_sample;
    for (size_t i = node->first_child; i < flame->nodes.count; i++)
        nodes[i].first_sample = end += nodes[i].sample_count;
    if (node->child_count == 1 && nodes[node->first_child].sample_count == node->sample_count) {
        nodes[node->first_child].first_sample = node->first_sample;
        return;
    }
    memcpy(flame->spare, flame->cursors + node->first_sample,
           node->sample_count * sizeof *flame->spare);
    for (size_t i = node->sample_count; i-- > 0;) {
        uint32_t child = flame->spare[i].child;
        flame->cursors[child == ENDED ? end++ : --nodes[child].first_sample] = flame->spare[i];
    }
}

static int by_name(const void *first, const void *second, void *view)
{
    const struct flame_node *a = first;
    const struct flame_node *b = second;
    int order = strcmp(view_frame(view, a->frame)->name, view_frame(view, b->frame)->name);
    return order != 0 ? order : COMPARE(a->frame, b->frame);
}

void flame_expand(struct flame *flame, uint32_t node)
{
    struct flame_node parent = flame->nodes.items[node];
    if (parent.expanded)
        return;
    parent.expanded = true;
    parent.first_child = flame->nodes.count;
    find_children(flame, &parent, node);
    group_cursors(flame, &parent);
    qsort_r(flame->nodes.items + parent.first_child, parent.child_count, sizeof parent, by_name,
            (void *)flame->view);
    flame->nodes.items[node] = parent;
}

void flame_expand_wide(struct flame *flame, uint32_t node, int64_t min_width)
{
    VEC(uint32_t) pending = {0};
    VEC_PUSH(&pending, node);
    while (pending.count > 0) {
        uint32_t next = pending.items[--pending.count];
        flame_expand(flame, next);
        const struct flame_node *parent = &flame->nodes.items[next];
        for (size_t i = parent->first_child; i < parent->first_child + parent->child_count; i++)
            if (flame_width(&flame->nodes.items[i]) >= min_width)
                VEC_PUSH(&pending, i);
    }
    VEC_FREE(&pending);
}

size_t flame_sample(const struct flame *flame, const struct flame_node *node, size_t which)
{
    return flame->cursors[node->first_sample + which].sample;
}
