/* Counts each node's blocks, and divides them among the stacks of the samples that it has. */
#include <math.h>

#include "inspect/leaks/search.h"

/* In a tree with more nodes, one that keeps less than this part of the heap joins its parent. */
enum { FEW_NODES = 2000, SMALLEST_PART = 10000 };

/* A size is a node of its own if it has this part of what is lost in its range of sizes. */
enum { COMMON_SIZE_PART = 16 };

struct node_total {
    double objects, bytes; /* With what its lone samples stand for. */
    double subtree_bytes;
    enum block_verdict verdict;
    uint32_t joined; /* The node that it counts in. */
};

struct placed_sample {
    uint32_t node;
    const struct leak_sample *sample;
    double size; /* Of its block. */
};

static bool is_lost(const struct live_block *block)
{
    return block->verdict == BLOCK_LOST || block->verdict == BLOCK_LOST_INDIRECTLY;
}

/* Blocks of one size mostly come from one place, and then get its stack exactly. */
static void place_lost(struct leak_search *search)
{
    struct owner_tree *owners = search->owners;
    struct map by_size = {0}, by_range = {0};
    VEC_EACH (block, &search->blocks.all) {
        if (is_lost(block)) {
            map_insert(&by_size, block->size)->value++;
            map_insert(&by_range, owners_size_type(owners, block->size, false))->value++;
        }
    }
    uint32_t direct = owners_root(owners, OWNER_NOBODY, "direct", "");
    uint32_t indirect = owners_root(owners, OWNER_NOBODY, "indirect", "");
    VEC_EACH (block, &search->blocks.all) {
        if (!is_lost(block))
            continue;
        uint64_t in_range = map_value(&by_range, owners_size_type(owners, block->size, false));
        bool is_common = map_value(&by_size, block->size) * COMMON_SIZE_PART >= in_range;
        uint32_t type = reach_class_of(search, snapshot_word(search->snapshot, block->start));
        type = type != OWNER_NONE ? type : owners_size_type(owners, block->size, is_common);
        block->owner = owners_child(owners, block->verdict == BLOCK_LOST ? direct : indirect, type);
    }
    map_free(&by_size);
    map_free(&by_range);
}

static void join_small_nodes(const struct owner_tree *owners, struct node_total *totals)
{
    double all = 0;
    for (size_t i = owners->nodes.count; i-- > 0;) {
        uint32_t parent = owners->nodes.items[i].parent;
        totals[i].subtree_bytes += totals[i].bytes;
        *(parent != OWNER_NONE ? &totals[parent].subtree_bytes : &all) += totals[i].subtree_bytes;
    }
    for (uint32_t i = 0; i < owners->nodes.count; i++) {
        const struct owner_node *node = &owners->nodes.items[i];
        bool is_small = owners->nodes.count > FEW_NODES && node->depth > 1 &&
                        totals[i].subtree_bytes < all / SMALLEST_PART;
        totals[i].joined = is_small ? totals[node->parent].joined : i;
        if (is_small) {
            struct node_total *into = &totals[totals[i].joined];
            into->objects += totals[i].objects;
            into->bytes += totals[i].bytes;
            into->verdict = totals[i].objects > 0 ? totals[i].verdict : into->verdict;
        }
    }
}

static int compare_placed(const void *a, const void *b)
{
    const struct placed_sample *one = a, *other = b;
    return one->node != other->node ? COMPARE(one->node, other->node)
                                    : COMPARE(one->sample->row, other->sample->row);
}

/* Rounds so that the shares of a node add up to its total. */
static void add_share(struct leak_answer *answer, struct leak_share share, double objects,
                      double bytes, double sums[2])
{
    share.objects = llround(sums[0] + objects) - llround(sums[0]);
    share.bytes = llround(sums[1] + bytes) - llround(sums[1]);
    sums[0] += objects;
    sums[1] += bytes;
    struct leak_share *last =
        answer->shares.count ? &answer->shares.items[answer->shares.count - 1] : NULL;
    if (last != NULL && last->node == share.node && last->row == share.row) {
        last->objects += share.objects;
        last->bytes += share.bytes;
    } else {
        VEC_PUSH(&answer->shares, share);
    }
}

/* Each sample counts for itself, and the other blocks are divided by what the samples stand for.
 * If there are far more than that, as when they are older than the recording, each sample gets
 * just its estimate. */
static void divide_node(struct leak_answer *answer, uint32_t node, const struct node_total *total,
                        const struct placed_sample *samples, size_t count)
{
    double objects = total->objects, bytes = total->bytes;
    double expected_objects = 0, expected_bytes = 0, variance = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        double others = samples[i].sample->weight - 1, other_bytes = others * samples[i].size;
        objects -= 1;
        bytes -= samples[i].size;
        expected_objects += others;
        expected_bytes += other_bytes;
        variance += other_bytes * (other_bytes + samples[i].size);
        largest = fmax(largest, other_bytes);
    }
    bool is_explained =
        expected_bytes > 0 && bytes <= expected_bytes + 5 * sqrt(variance) + 16 * largest;
    double object_scale = expected_objects > 0 ? objects / expected_objects : 0;
    double byte_scale = expected_bytes > 0 ? bytes / expected_bytes : 0;
    if (!is_explained) {
        object_scale = fmin(object_scale, 1);
        byte_scale = fmin(byte_scale, 1);
    }
    struct leak_share share = {.verdict = total->verdict, .node = node};
    double sums[2] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct leak_sample *sample = samples[i].sample;
        share.row = sample->row;
        add_share(answer, share, 1 + (sample->weight - 1) * object_scale,
                  (1 + (sample->weight - 1) * byte_scale) * (double)sample->size, sums);
    }
    share.row = LEAK_NOT_SAMPLED;
    if (!is_explained && objects - expected_objects * object_scale >= 0.5)
        add_share(answer, share, objects - expected_objects * object_scale,
                  bytes - expected_bytes * byte_scale, sums);
}

void shares_count(struct leak_search *search, struct leak_answer *answer)
{
    place_lost(search);
    size_t node_count = search->owners->nodes.count;
    struct node_total *totals = xcalloc(node_count, sizeof *totals);
    VEC(struct placed_sample) placed = {0};
    VEC_EACH (block, &search->blocks.all) {
        const struct leak_sample *sample = reach_sample_of(search, block);
        double weight = sample != NULL && block->source == BLOCK_OF_SAMPLE ? sample->weight : 1;
        struct node_total *total = &totals[block->owner];
        total->objects += weight;
        total->bytes += weight * (double)block->size;
        total->verdict = block->verdict;
        answer->has_lone_samples |= block->source == BLOCK_OF_SAMPLE;
        if (sample != NULL)
            VEC_PUSH(&placed, {block->owner, sample, (double)block->size});
    }
    join_small_nodes(search->owners, totals);
    VEC_EACH (sample, &placed)
        sample->node = totals[sample->node].joined;
    VEC_SORT(&placed, compare_placed);
    VEC_RESERVE(&placed, 1);
    for (uint32_t node = 0, first = 0, end = 0; node < node_count; node++, first = end) {
        while (end < placed.count && placed.items[end].node == node)
            end++;
        if (totals[node].joined == node && totals[node].objects > 0)
            divide_node(answer, node, &totals[node], placed.items + first, end - first);
    }
    VEC_FREE(&placed);
    free(totals);
}
