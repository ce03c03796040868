/* view.h: a profile as the options show it: filtered, with one sample type and its frames.
 *
 * Every report is computed from a view. An open view never changes, so threads may share it.
 * Not signal-safe.
 */
#ifndef SONDE_REPORT_VIEW_H
#define SONDE_REPORT_VIEW_H

#include "base/text.h"
#include "profile/runtime_frames.h"
#include "report/frames.h"

struct view {
    const struct profile *profile; /* After the filters. */
    struct view_options options;
    struct frame_table table;
    size_t index;            /* Of the sample type. */
    const char *type, *unit; /* Of the sample type. */
    int64_t total;           /* What percentages are of. */
    struct runtime_fold fold;
    bool is_edited; /* Some option may have changed the stacks. */
    struct profile *owned;
};

/* Leaves `profile` unchanged, copying it if a filter is set. The profile and the options' text
 * must outlive the view. On failure there is nothing to close. */
bool view_open(struct view *view, const struct profile *profile, const struct view_options *options,
               struct warnings *warnings, struct error *err);

/* The same without the copy: the view owns and edits the profile, and destroys it on failure. */
bool view_adopt(struct view *view, struct profile *profile, const struct view_options *options,
                struct warnings *warnings, struct error *err);

void view_close(struct view *view);

/* `value` after -divide_by, in the sample type's unit. */
int64_t view_scale(const struct view *view, int64_t value);

/* The same as printable text in `unit`. NULL is the options' unit, or else one that suits.
 */
struct short_text view_label(const struct view *view, int64_t value, const char *unit);

/* One unit for a table whose smallest value is `smallest`, unless the options name one. */
const char *view_table_unit(const struct view *view, int64_t smallest);

/* Whether a sample came from -diff_base. `key` is view_base_key(), which is INTERN_NONE if no
 * sample can have. */
uint32_t view_base_key(const struct profile *profile);
bool view_is_base(const struct profile *profile, uint32_t key, size_t sample);

static inline int64_t view_value(const struct view *view, size_t sample)
{
    return profile_values(view->profile, sample)[view->index];
}

/* What -mean divides the sample's value by; 0 without it. */
static inline int64_t view_count(const struct view *view, size_t sample)
{
    return view->options.mean ? profile_values(view->profile, sample)[0] : 0;
}

static inline int64_t view_mean(int64_t value, int64_t count)
{
    return count != 0 ? value / count : value;
}

/* For sums that may count a sample twice, and so are not bounded by the total. */
static inline int64_t view_add(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum) || sum == INT64_MIN)
        return a > 0 ? INT64_MAX : -INT64_MAX;
    return sum;
}

static inline const struct frame *view_frame(const struct view *view, uint32_t frame)
{
    return &view->table.frames.items[frame];
}

/* Walks one stack's frames, root first: for (walk = view_walk(…); view_step(view, &walk);). */
struct stack_walk {
    uint32_t frame; /* After a step. */
    bool inlined;   /* Into the frame before. */
    uint32_t first, left, run, run_end;
};

static inline struct stack_walk view_walk(const struct view *view, size_t sample)
{
    const struct profile_sample *stack = &view->profile->samples.items[sample];
    return (struct stack_walk){.first = stack->first_frame, .left = stack->frame_count};
}

/* False after the leaf, which stays in `frame`. */
static inline bool view_step(const struct view *view, struct stack_walk *walk)
{
    walk->inlined = walk->run != walk->run_end;
    if (!walk->inlined) {
        if (walk->left == 0)
            return false;
        uint32_t location = view->profile->frames.items[walk->first + --walk->left];
        walk->run = view->table.starts[location];
        walk->run_end = view->table.starts[location + 1];
    }
    walk->frame = view->table.runs.items[walk->run++];
    return true;
}

#endif
