/* Signal-safe. */
#include "python/stack.h"

#include <string.h>

enum {
    /* A native stack this deep would leave too little room, so between its Python frames it keeps
     * the interpreter's own only near the leaf. */
    DEEP_STACK = 400,
    NEAR_LEAF = 64,
    MOST_LINKS = 2 * UNWIND_MAX_FRAMES,
};

uint32_t python_find_evaluator(const struct python_interpreter *python, const struct unwind *native,
                               uint64_t frame_base, uint32_t first)
{
    while (first < native->count &&
           !python_is_evaluator(python, native->frames[first] - frame_base))
        first++;
    return first < native->count ? first : native->count;
}

static uint32_t find_evaluator(const struct python_stack *stack, uint32_t first)
{
    return python_find_evaluator(stack->frames.python, stack->native, stack->frame_base, first);
}

static bool is_interpreter(const struct python_stack *stack, uint32_t index)
{
    return span_holds(stack->frames.python->extent,
                      stack->native->frames[index] - stack->frame_base, 1);
}

/* The interpreter's native frame whose part of the stack holds `address`; or their count. */
static uint32_t find_holder(const struct python_stack *stack, uintptr_t address)
{
    const struct unwind *native = stack->native;
    for (uint32_t i = stack->natives_used; i + 1 < native->count; i++)
        if (address >= native->stack_pointers[i] && address < native->stack_pointers[i + 1] &&
            is_interpreter(stack, i))
            return i;
    return native->count;
}

static bool is_kept(const struct python_stack *stack, uint32_t index)
{
    return stack->native->count < DEEP_STACK || index < NEAR_LEAF || !is_interpreter(stack, index);
}

/* Puts the native frames before `end` ahead of the Python frames that have no place yet. */
static void insert_natives(struct python_stack *stack, uint32_t end, bool keeps_all)
{
    uint32_t wanted = 0, room = UNWIND_MAX_FRAMES - stack->placed;
    for (uint32_t i = stack->natives_used; i < end; i++)
        wanted += keeps_all || is_kept(stack, i);
    uint32_t added = wanted < room ? wanted : room, waiting = stack->count - stack->placed;
    stack->is_truncated |= wanted + waiting > room;
    waiting = waiting < room - added ? waiting : room - added;
    uint64_t *next = stack->merged + stack->placed, *limit = next + added;
    memmove(limit, next, waiting * sizeof *next);
    for (uint32_t i = stack->natives_used; next < limit; i++)
        if (keeps_all || is_kept(stack, i))
            *next++ = stack->native->frames[i];
    stack->natives_used = end;
    stack->count = stack->placed += added + waiting;
}

/* Gives the latest Python frames to the native frame `index`. Where the native walk was lost before
 * it got there, they follow what it found. */
static bool place(struct python_stack *stack, uint32_t index)
{
    if (index == stack->native->count && !stack->native->is_truncated)
        return false;
    insert_natives(stack, index, false);
    return true;
}

static bool is_full(const struct python_stack *stack)
{
    return stack->count == UNWIND_MAX_FRAMES;
}

static bool add(struct python_stack *stack, const struct python_link *link, uint32_t *added)
{
    enum python_frame_state state = python_name_frame(&stack->frames, link);
    if (state != PYTHON_FRAME_NAMED)
        return state == PYTHON_FRAME_HIDDEN;
    uint64_t frame = stack->add_frame(stack->context, &stack->frames.frame);
    stack->merged[stack->count++] = frame;
    ++*added;
    return frame != 0;
}

/* Before 3.11. An evaluator that is just starting or ending has no frame. */
static bool skip_idle_evaluator(struct python_stack *stack, uintptr_t top, uint32_t *evaluator)
{
    uint32_t evaluators = 0, frames = 0;
    for (uint32_t i = *evaluator; i < stack->native->count; i = find_evaluator(stack, i + 1))
        evaluators++;
    for (struct python_link link = {.previous = top}; link.previous != 0 && frames < evaluators;
         frames++)
        if (!python_read_link(&stack->frames, link.previous, &link))
            return false;
    if (frames + 1 == evaluators)
        *evaluator = find_evaluator(stack, *evaluator + 1);
    return true;
}

static bool merge_in_order(struct python_stack *stack, uintptr_t top, uint32_t *added)
{
    uint32_t evaluator = find_evaluator(stack, 0);
    if (evaluator <= 1 && !stack->native->is_truncated &&
        !skip_idle_evaluator(stack, top, &evaluator))
        return false;
    for (struct python_link link = {.previous = top}; link.previous != 0 && !is_full(stack);
         evaluator = find_evaluator(stack, evaluator + 1))
        if (!python_read_link(&stack->frames, link.previous, &link) || !add(stack, &link, added) ||
            !place(stack, evaluator))
            return false;
    return true;
}

/* For frames that have filled the stack before their record was reached. */
static bool place_overflow(struct python_stack *stack)
{
    return stack->count == stack->placed ||
           place(stack, find_evaluator(stack, stack->natives_used + (stack->placed > 0)));
}

/* In 3.11 each call's record has its innermost frame, and leads to the record of the call before.
 */
static bool merge_by_records(struct python_stack *stack, uintptr_t record, uint32_t *added)
{
    const struct python_layout *layout = stack->frames.python->layout;
    const struct python_reader *reader = stack->frames.reader;
    struct python_link link = {.previous = python_read_word(reader, record + layout->cframe_top)};
    for (int left = MOST_LINKS; link.previous != 0 && !is_full(stack) && left-- > 0;) {
        uintptr_t outer = python_read_word(reader, record + layout->cframe_previous);
        uintptr_t end = outer != 0 ? python_read_word(reader, outer + layout->cframe_top) : 0;
        while (link.previous != end && link.previous != 0 && !is_full(stack))
            if (left-- <= 0 || !python_read_link(&stack->frames, link.previous, &link) ||
                !add(stack, &link, added))
                return false;
        if ((link.previous != end && !is_full(stack)) || !place(stack, find_holder(stack, record)))
            return false;
        record = outer;
    }
    return link.previous == 0 || is_full(stack);
}

/* From 3.12 the record is a frame of the chain itself. */
static bool merge_by_entry_frames(struct python_stack *stack, uintptr_t address, uint32_t *added)
{
    const struct python_layout *layout = stack->frames.python->layout;
    struct python_link link;
    for (int left = MOST_LINKS; address != 0; address = link.previous) {
        if (is_full(stack))
            return place_overflow(stack);
        if (left-- == 0 || !python_read_link(&stack->frames, address, &link))
            return false;
        if (link.owner < layout->entry_owner) {
            if (!add(stack, &link, added))
                return false;
        } else if (stack->count > stack->placed && !place(stack, find_holder(stack, address))) {
            return false;
        }
    }
    return stack->count == stack->placed;
}

/* `top` is what the thread state points to. */
static enum python_outcome merge_from(struct python_stack *stack, uintptr_t top)
{
    const struct python_layout *layout = stack->frames.python->layout;
    if (top != 0 && layout->minor == 12)
        top = python_read_word(stack->frames.reader, top + layout->cframe_top);
    if (top == 0)
        return PYTHON_NO_FRAMES;

    stack->natives_used = stack->placed = stack->count = 0;
    stack->is_truncated = stack->native->is_truncated;
    uint32_t added = 0;
    bool is_sound = layout->minor >= 12   ? merge_by_entry_frames(stack, top, &added)
                    : layout->minor == 11 ? merge_by_records(stack, top, &added)
                                          : merge_in_order(stack, top, &added);
    if (!is_sound || added == 0)
        return is_sound ? PYTHON_NO_FRAMES : PYTHON_UNREADABLE;
    insert_natives(stack, stack->native->count, true);
    return PYTHON_MERGED;
}

/* In 3.11 and 3.12 an evaluator that is starting shows its record before it has filled it in. That
 * of the one before is at the same place in its own part of the stack. Returns 0 if `record` is not
 * the leaf's. */
static uintptr_t find_outer_record(struct python_stack *stack, uintptr_t record)
{
    const struct unwind *native = stack->native;
    uint32_t outer = find_evaluator(stack, 1);
    stack->natives_used = 0;
    if (outer + 1 >= native->count || find_holder(stack, record) != 0)
        return 0;
    return native->stack_pointers[outer + 1] - (native->stack_pointers[1] - record);
}

enum python_outcome python_merge(struct python_stack *stack, uintptr_t state, uintptr_t handle)
{
    const struct python_layout *layout = stack->frames.python->layout;
    uint8_t copy[UINT8_MAX + 8];
    if (state == 0 || !python_read(stack->frames.careful, state, copy, layout->thread_id + 8U) ||
        python_word_at(copy, layout->thread_id) != handle)
        return PYTHON_NO_FRAMES;
    uintptr_t top = python_word_at(copy, layout->top_frame);
    enum python_outcome outcome = merge_from(stack, top);
    uintptr_t outer = outcome != PYTHON_MERGED && layout->cframe_previous != 0
                          ? find_outer_record(stack, top)
                          : 0;
    return outer != 0 ? merge_from(stack, outer) : outcome;
}
