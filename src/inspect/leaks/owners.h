/* owners.h: the tree of what keeps blocks.
 *
 * A root is a variable, a frame or some other place outside the heap. Every other node stands for
 * the blocks of one type that were first reached through its parent. A type that comes again on a
 * path, as in a list or a tree, joins its earlier node. Empty when zeroed. Not signal-safe.
 */
#ifndef SONDE_INSPECT_LEAKS_OWNERS_H
#define SONDE_INSPECT_LEAKS_OWNERS_H

#include "base/intern.h"
#include "base/map.h"

#define OWNER_NONE UINT32_MAX

enum { OWNERS_DEEPEST = 24 }; /* A root has the depth 0. */

enum owner_kind {
    /* Roots. */
    OWNER_GLOBAL,       /* `place` is its file. */
    OWNER_FRAME,        /* `place` is the thread's name... */
    OWNER_THREAD_LOCAL, /* ...and here too. */
    OWNER_KERNEL,
    OWNER_MAPPING,
    OWNER_UNDECIDED, /* `place` is the reason. */
    OWNER_NOBODY,
    /* Types. */
    OWNER_CLASS,
    OWNER_SIZE,  /* `name` is the size or the range of sizes. */
    OWNER_STACK, /* `name` is the same. All its blocks are known to have one allocating stack. */
};

struct owner_node {
    uint32_t parent; /* An earlier node, or OWNER_NONE. */
    uint32_t type;   /* Equal for nodes that differ only in their parents. */
    uint32_t depth;
    enum owner_kind kind;
    const char *name, *place; /* They last as long as the tree. */
};

struct owner_tree {
    VEC(struct owner_node) nodes;
    VEC(struct owner_node) types;
    struct intern type_keys, texts;
    struct map children; /* By parent and type. */
    struct map sizes;    /* Types. */
};

/* `variant` tells apart types whose texts are the same. */
uint32_t owners_type(struct owner_tree *tree, enum owner_kind kind, const char *name,
                     const char *place, uint32_t variant);

/* A type for that size; unless `is_exact`, for all large sizes up to the same power of two. */
uint32_t owners_size_type(struct owner_tree *tree, uint64_t size, bool is_exact);

/* In a tree that has grown too deep or too large, this is the parent itself. */
uint32_t owners_child(struct owner_tree *tree, uint32_t parent, uint32_t type);

uint32_t owners_root(struct owner_tree *tree, enum owner_kind kind, const char *name,
                     const char *place);

void owners_free(struct owner_tree *tree);

#endif
