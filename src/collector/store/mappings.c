#include "collector/store/mappings.h"

#include <search.h>
#include <sys/param.h>

/* Past the first, new mappings have no stack. Far more than the kernel's limit, since it joins
 * neighbours. */
enum { MOST_RANGES = 1 << 19, MOST_PENDING = 256 };

struct inherited_mappings {
    int references;
    struct inherited_mappings *copy; /* A fork's own holder points at its parent's copy... */
    mapped_ranges ranges;            /* ...which has these. */
};

struct pending_fork {
    uint64_t parent_id, serial;
    struct inherited_mappings *holder;
};

static void release(struct inherited_mappings *inherited)
{
    while (inherited != NULL && --inherited->references == 0) {
        struct inherited_mappings *copy = inherited->copy;
        VEC_FREE(&inherited->ranges);
        free(inherited);
        inherited = copy;
    }
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct mapped_range *a = left;
    const struct mapped_range *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static void insert(struct mappings *mappings, struct mapped_range range)
{
    if (range.start >= range.end || mappings->count >= MOST_RANGES)
        return;
    struct mapped_range *node = xmalloc(sizeof *node);
    *node = range;
    void *slot = allocated(tsearch(node, &mappings->tree, compare_ranges));
    mappings->count += slot != NULL;
}

/* Puts `range` in place of what is no newer. With `only_removes`, it leaves a hole instead. */
static void replace(struct mappings *mappings, struct mapped_range range, bool only_removes)
{
    release(mappings->bequeathed);
    mappings->bequeathed = NULL;
    VEC(struct mapped_range) waiting = {0};
    for (;;) {
        struct mapped_range **slot =
            range.start < range.end ? tfind(&range, &mappings->tree, compare_ranges) : NULL;
        if (slot == NULL) {
            if (!only_removes)
                insert(mappings, range);
            if (waiting.count == 0)
                break;
            range = waiting.items[--waiting.count];
            continue;
        }
        struct mapped_range *node = *slot;
        struct mapped_range old = *node;
        struct mapped_range above = old.time_ns > range.time_ns ? range : old;
        if (old.time_ns > range.time_ns) {
            above.start = old.end;
            VEC_PUSH(&waiting, above);
            range.end = old.start;
            continue;
        }
        tdelete(node, &mappings->tree, compare_ranges);
        free(node);
        mappings->count--;
        above.start = range.end;
        old.end = range.start;
        insert(mappings, old);
        insert(mappings, above);
    }
    VEC_FREE(&waiting);
}

void mappings_add(struct mappings *mappings, struct mapped_range range)
{
    replace(mappings, range, false);
}

void mappings_remove(struct mappings *mappings, uint64_t start, uint64_t end, int64_t before_ns)
{
    const struct inherited_mappings *holder = mappings->inherited;
    bool hides = holder != NULL && (holder->copy == NULL || holder->copy->ranges.count > 0);
    replace(mappings, (struct mapped_range){start, end, before_ns, .is_gone = true}, !hides);
}

struct range_listing {
    mapped_ranges *list;
    const struct mapped_range *next, *end; /* Of those inherited. */
    uint64_t reached;
};

static void list_inherited(struct range_listing *listing, uint64_t limit)
{
    for (; listing->next != listing->end && listing->next->start < limit; listing->next++) {
        struct mapped_range piece = *listing->next;
        piece.start = MAX(piece.start, listing->reached);
        piece.end = MIN(piece.end, limit);
        if (piece.start < piece.end)
            VEC_PUSH(listing->list, piece);
        if (listing->next->end > limit)
            break;
    }
}

static void list_node(const void *node, VISIT visit, void *context)
{
    struct range_listing *listing = context;
    const struct mapped_range *range = *(struct mapped_range *const *)node;
    if (visit != postorder && visit != leaf)
        return;
    list_inherited(listing, range->start);
    listing->reached = range->end;
    if (!range->is_gone)
        VEC_PUSH(listing->list, *range);
}

void mappings_list(const struct mappings *mappings, mapped_ranges *list)
{
    const struct inherited_mappings *copy = mappings->inherited ? mappings->inherited->copy : NULL;
    struct range_listing listing = {.list = list};
    if (copy != NULL && copy->ranges.count > 0) {
        listing.next = copy->ranges.items;
        listing.end = listing.next + copy->ranges.count;
    }
    twalk_r(mappings->tree, list_node, &listing);
    list_inherited(&listing, UINT64_MAX);
}

/* The fork's holder, with a reference for the caller. The first to ask makes it. */
static struct inherited_mappings *meet(struct pending_forks *forks, uint64_t parent_id,
                                       uint64_t serial)
{
    struct inherited_mappings *holder = NULL;
    VEC_EACH (fork, &forks->all)
        holder = fork->parent_id == parent_id && fork->serial == serial ? fork->holder : holder;
    struct inherited_mappings *dropped =
        holder == NULL && forks->all.count == MOST_PENDING ? forks->all.items[0].holder : NULL;
    VEC_REMOVE_IF(fork, &forks->all, fork->holder == holder || fork->holder == dropped);
    release(dropped);
    if (holder == NULL) {
        holder = xcalloc(1, sizeof *holder);
        holder->references = 2;
        VEC_PUSH(&forks->all, {parent_id, serial, holder});
    }
    return holder;
}

void mappings_bequeath(struct pending_forks *forks, struct mappings *parent, uint64_t parent_id,
                       uint64_t serial)
{
    if (parent->bequeathed == NULL) {
        parent->bequeathed = xcalloc(1, sizeof *parent->bequeathed);
        parent->bequeathed->references = 1;
        mappings_list(parent, &parent->bequeathed->ranges);
    }
    struct inherited_mappings *holder = meet(forks, parent_id, serial);
    if (holder->copy == NULL)
        (holder->copy = parent->bequeathed)->references++;
    release(holder);
}

void mappings_inherit(struct pending_forks *forks, struct mappings *child, uint64_t parent_id,
                      uint64_t serial)
{
    child->inherited = meet(forks, parent_id, serial);
}

void mappings_free(struct mappings *mappings)
{
    tdestroy(mappings->tree, free);
    release(mappings->inherited);
    release(mappings->bequeathed);
    *mappings = (struct mappings){0};
}

void pending_forks_free(struct pending_forks *forks)
{
    VEC_EACH (fork, &forks->all)
        release(fork->holder);
    VEC_FREE(&forks->all);
}
