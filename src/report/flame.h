/* flame.h: the tree of stacks that a flame graph draws.
 *
 * A big profile has millions of paths and a screen has room for thousands, so a node gets its
 * children only when asked, at a cost in proportion to its samples. The tree borrows its view.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_REPORT_FLAME_H
#define SONDE_REPORT_FLAME_H

#include "report/view.h"

#define FLAME_ROOT 0 /* The node of all samples. It has no frame and no parent. */

struct flame_node {
    uint32_t frame, parent, depth;
    /* Sums of its samples by sign, neither below 0. */
    int64_t positive, negative;
    int64_t count;                       /* What -mean divides by. */
    bool inlined;                        /* Into its caller, in every sample. */
    bool expanded;                       /* The next two fields are set, and the two after them. */
    uint32_t first_child, child_count;   /* A run of nodes, by name. */
    int64_t self, self_count;            /* Of the samples whose leaf this is, either way up. */
    uint32_t first_sample, sample_count; /* For flame_sample. */
};

struct flame {
    const struct view *view;
    bool inverted;                /* Leaves first. */
    uint32_t leaf_labels;         /* For the owner to set: so many frames follow each real leaf. */
    VEC(struct flame_node) nodes; /* Expanding moves them, but keeps their indexes. */
    struct flame_cursor *cursors, *spare;
    uint32_t *child_of_frame;
};

/* Starts with the root alone. */
void flame_open(struct flame *flame, const struct view *view, bool inverted);

/* The same with only the stacks that hold `frame`, each from where the walk first meets it: the
 * tree of its callees or, inverted, of its callers. */
void flame_open_from(struct flame *flame, const struct view *view, bool inverted, uint32_t frame);

void flame_close(struct flame *flame);

/* Gives a node its children, unless it has them. */
void flame_expand(struct flame *flame, uint32_t node);

/* Expands a node, and all below it that are at least `min_width` wide. */
void flame_expand_wide(struct flame *flame, uint32_t node, int64_t min_width);

/* The index in the view's profile of one of a node's samples, from 0 to its sample_count. */
size_t flame_sample(const struct flame *flame, const struct flame_node *node, size_t which);

static inline int64_t flame_width(const struct flame_node *node)
{
    return node->positive + node->negative;
}

#endif
