#include "inspect/leaks/owners.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

/* A block has 24 bits for its node. */
enum { MOST_CHILDREN = 1 << 18, MOST_NODES = 1 << 20, LARGEST_EXACT = 128 };

uint32_t owners_type(struct owner_tree *tree, enum owner_kind kind, const char *name,
                     const char *place, uint32_t variant)
{
    uint32_t key[] = {kind, intern_add_text(&tree->texts, name),
                      intern_add_text(&tree->texts, place), variant};
    uint32_t type = intern_add(&tree->type_keys, key, sizeof key);
    if (type == tree->types.count)
        VEC_PUSH(&tree->types, {.type = type,
                                .kind = kind,
                                .name = intern_data(&tree->texts, key[1]),
                                .place = intern_data(&tree->texts, key[2])});
    return type;
}

static void spell_range(char *text, size_t room, uint64_t most)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; most > 1024 && unit + 1 < COUNT_OF(units); unit++)
        most /= 1024;
    snprintf(text, room, "%" PRIu64 "-%" PRIu64 " %s", most / 2, most, units[unit]);
}

uint32_t owners_size_type(struct owner_tree *tree, uint64_t size, bool is_exact)
{
    is_exact |= size <= LARGEST_EXACT;
    size = is_exact ? size : UINT64_C(2) << (63 - __builtin_clzll(size - 1));
    struct map_entry *known = map_insert(&tree->sizes, size << 1 | is_exact);
    if (known->value == 0) {
        char range[64];
        spell_range(range, sizeof range, size);
        struct short_text exact = text_bytes((int64_t)size);
        known->value =
            1 + owners_type(tree, OWNER_SIZE, is_exact ? exact.text : range, "", (uint32_t)size);
    }
    return (uint32_t)known->value - 1;
}

static uint32_t add_node(struct owner_tree *tree, uint32_t parent, uint32_t type)
{
    struct owner_node node = tree->types.items[type];
    node.parent = parent;
    node.depth = parent == OWNER_NONE ? 0 : tree->nodes.items[parent].depth + 1;
    VEC_PUSH(&tree->nodes, node);
    return (uint32_t)tree->nodes.count - 1;
}

uint32_t owners_child(struct owner_tree *tree, uint32_t parent, uint32_t type)
{
    uint64_t key = (uint64_t)parent << 32 | type;
    const struct map_entry *known = map_find(&tree->children, key);
    if (known != NULL)
        return (uint32_t)known->value;
    if (tree->children.count >= MOST_CHILDREN)
        return parent;
    uint32_t node = parent;
    while (node != OWNER_NONE && tree->nodes.items[node].type != type)
        node = tree->nodes.items[node].parent;
    if (node == OWNER_NONE)
        node = tree->nodes.items[parent].depth < OWNERS_DEEPEST ? add_node(tree, parent, type)
                                                                : parent;
    map_insert(&tree->children, key)->value = node;
    return node;
}

uint32_t owners_root(struct owner_tree *tree, enum owner_kind kind, const char *name,
                     const char *place)
{
    bool is_full = tree->nodes.count >= MOST_NODES;
    uint32_t type = owners_type(tree, kind, is_full ? "[others]" : name, is_full ? "" : place, 0);
    uint64_t key = (uint64_t)OWNER_NONE << 32 | type;
    if (map_find(&tree->children, key) == NULL)
        map_insert(&tree->children, key)->value = add_node(tree, OWNER_NONE, type);
    return (uint32_t)map_value(&tree->children, key);
}

void owners_free(struct owner_tree *tree)
{
    VEC_FREE(&tree->nodes);
    VEC_FREE(&tree->types);
    intern_free(&tree->type_keys);
    intern_free(&tree->texts);
    map_free(&tree->children);
    map_free(&tree->sizes);
}
