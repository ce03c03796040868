/* Where time goes when no function stands out: by phase and by library. */
#include "report/findings/findings_builder.h"

#include <string.h>
#include <sys/param.h>

#include "base/map.h"
#include "report/paths.h"

enum {
    LEADING_ROWS = 5, /* A profile is flat if this many functions take less than half of it. */
    MOST_PHASES = 7,
    /* Percentages of the total. */
    SMALLEST_PHASE = 4,
    LARGE_PHASE = 35, /* Above this, a phase is replaced by its parts. */
    /* The percentage of a phase that its parts must hold to replace it. */
    COVERED = 70,
};

#define ROOT 0

/* A node of the call tree, which holds only the frames that can name a phase. */
struct call {
    uint32_t frame, parent, first_child, next_sibling; /* ROOT ends a list. */
    int64_t value;
    bool skips_frames; /* Between it and its parent. */
};

struct call_tree {
    const struct view *view;
    VEC(struct call) calls;
};

typedef VEC(uint32_t) call_list;

static bool is_at_least(int64_t part, int percent, int64_t whole)
{
    return (__int128)part * 100 >= (__int128)whole * percent;
}

static uint32_t child_of(struct call_tree *tree, struct map *children, uint32_t parent,
                         uint32_t frame)
{
    struct map_entry *entry = map_insert(children, (uint64_t)parent << 32 | frame);
    if (entry->value == ROOT) {
        entry->value = tree->calls.count;
        struct call call = {frame, parent, .next_sibling = tree->calls.items[parent].first_child};
        VEC_PUSH(&tree->calls, call);
        tree->calls.items[parent].first_child = entry->value;
    }
    return entry->value;
}

static void build_tree(struct call_tree *tree, bool keeps_unnamed)
{
    const struct view *view = tree->view;
    bool *is_kept = xcalloc(view->table.frames.count + 1, sizeof *is_kept);
    for (uint32_t frame = 0; frame < view->table.frames.count; frame++) {
        const char *name = view_frame(view, frame)->name;
        is_kept[frame] = ranking_tells_where(name) || strcmp(name, FRAME_NAME_TRUNCATED) == 0 ||
                         (keeps_unnamed && !ranking_is_named(name));
    }
    struct map children = {0};
    VEC_PUSH(&tree->calls, (struct call){0});
    for (size_t sample = 0; sample < view->profile->samples.count; sample++) {
        int64_t value = view_value(view, sample);
        uint32_t at = ROOT;
        bool has_skipped = false;
        tree->calls.items[ROOT].value += value;
        for (struct stack_walk walk = view_walk(view, sample); value && view_step(view, &walk);) {
            if (is_kept[walk.frame]) {
                at = child_of(tree, &children, at, walk.frame);
                tree->calls.items[at].value += value;
                tree->calls.items[at].skips_frames |= has_skipped;
            }
            has_skipped = !is_kept[walk.frame];
        }
    }
    map_free(&children);
    free(is_kept);
}

/* Follows the trunk below `phase` to where it first splits, and lists the branches there. Returns
 * what they hold together. */
static int64_t find_parts(const struct call_tree *tree, uint32_t phase, call_list *parts)
{
    const struct call *calls = tree->calls.items;
    for (uint32_t at = phase;; at = parts->items[0]) {
        int64_t held = 0;
        parts->count = 0;
        for (uint32_t part = calls[at].first_child; part != ROOT; part = calls[part].next_sibling) {
            if (is_at_least(calls[part].value, SMALLEST_PHASE, calls[ROOT].value)) {
                VEC_PUSH(parts, part);
                held += calls[part].value;
            }
        }
        if (parts->count != 1 || !is_at_least(held, COVERED, calls[phase].value))
            return held;
    }
}

/* Replaces one large phase by its parts, the largest that has some. False if none has. */
static bool split_a_phase(const struct call_tree *tree, call_list *phases)
{
    const struct call *calls = tree->calls.items;
    call_list parts = {0};
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < phases->count; i++) {
        int64_t value = calls[phases->items[i]].value;
        if (is_at_least(value, LARGE_PHASE, calls[ROOT].value) &&
            (best == SIZE_MAX || value > calls[phases->items[best]].value) &&
            is_at_least(find_parts(tree, phases->items[i], &parts), COVERED, value) &&
            phases->count + parts.count - 1 <= MOST_PHASES)
            best = i;
    }
    if (best != SIZE_MAX) {
        find_parts(tree, phases->items[best], &parts);
        phases->items[best] = phases->items[--phases->count];
        VEC_APPEND(phases, parts.items, parts.count);
    }
    VEC_FREE(&parts);
    return best != SIZE_MAX;
}

/* Adds a row for each phase, and returns what they hold together. */
static int64_t find_phases(const struct view *view, bool keeps_unnamed, finding_row_list *rows)
{
    struct call_tree tree = {.view = view};
    call_list phases = {0};
    build_tree(&tree, keeps_unnamed);
    find_parts(&tree, ROOT, &phases);
    while (split_a_phase(&tree, &phases))
        continue;
    int64_t held = 0;
    VEC_EACH (phase, &phases) {
        const struct call *call = &tree.calls.items[*phase];
        struct finding_row row = {.function = view_frame(view, call->frame)->name,
                                  .value = call->value};
        if (call->parent != ROOT) {
            row.caller = view_frame(view, tree.calls.items[call->parent].frame)->name;
            row.skips_frames = call->skips_frames;
        }
        VEC_PUSH(rows, row);
        held += call->value;
    }
    VEC_FREE(&phases);
    VEC_FREE(&tree.calls);
    return held;
}

static void add_phases(struct findings_builder *builder, const struct view *view,
                       struct finding whole)
{
    finding_row_list named = {0};
    finding_row_list any = {0};
    int64_t held = find_phases(view, false, &named);
    /* In a stripped program the names are those of its libraries, far from the trunk. */
    bool needs_unnamed = (named.count < 2 || !is_at_least(held, COVERED, whole.rows.total)) &&
                         (find_phases(view, true, &any) > held || named.count < 2) && any.count > 1;
    finding_row_list *rows = needs_unnamed ? &any : &named;
    if (rows->count > 1)
        findings_add_breakdown(builder, whole, rows, "phases", "By phase",
                               "no function stands out; these are the callers where the call tree "
                               "splits");
    VEC_FREE(&named);
    VEC_FREE(&any);
}

/* From the profile as it came, so that the allocator's time is its own library's. */
static void add_libraries(struct findings_builder *builder, const struct profile *profile,
                          size_t index, struct finding whole)
{
    struct row_sums sums = {0};
    bool has_file = false;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        uint32_t mapping = PROFILE_NO_MAPPING;
        if (profile->samples.items[sample].frame_count > 0)
            mapping = profile->locations.items[profile_frames(profile, sample)[0]].mapping;
        uint32_t file = mapping != PROFILE_NO_MAPPING ? profile->mappings.items[mapping].file : 0;
        has_file |= file != 0;
        row_sums_add(&sums, file != 0 ? path_base(profile_text(profile, file)) : FRAME_NAME_UNKNOWN,
                     profile_values(profile, sample)[index]);
    }
    if (has_file)
        findings_add_breakdown(builder, whole, &sums.rows, "libraries", "By library", NULL);
    row_sums_free(&sums);
}

void findings_explain_flat(struct findings_builder *builder, struct named_profile input,
                           const struct view *view, struct finding whole)
{
    int64_t leading = 0;
    for (size_t i = 0; i < MIN(whole.rows.count, LEADING_ROWS); i++)
        leading += whole.rows.items[i].value;
    for (size_t sample = 0; sample < view->profile->samples.count; sample++)
        if (view_value(view, sample) < 0)
            return;
    if (whole.rows.count < LEADING_ROWS || is_at_least(leading, 50, whole.rows.total))
        return;
    add_phases(builder, view, whole);
    add_libraries(builder, input.profile, view->index, whole);
}
