#include "trace/path.h"

#include <sys/param.h>

#include "trace/stack_times.h"

/* Walks backwards in time. */
struct walk {
    const struct trace_timeline *timeline;
    trace_steps *steps;
    uint32_t row;
    int64_t time, from;
    bool just_moved; /* To another row, at this very time. */
};

static void add_step(struct walk *walk, int64_t start, enum trace_reason reason,
                     enum trace_state state, uint32_t stack)
{
    start = MAX(start, walk->from);
    if (start >= walk->time)
        return;
    struct trace_step *later =
        walk->steps->count > 0 ? &walk->steps->items[walk->steps->count - 1] : NULL;
    if (later != NULL && reason == TRACE_BUSY && later->reason == TRACE_BUSY &&
        later->row == walk->row && later->state == state)
        later->start = start;
    else
        VEC_PUSH(walk->steps, {start, walk->time, 0, walk->row, stack, reason, state});
    walk->time = start;
    walk->just_moved = false;
}

/* Goes on with another row, if it existed then. Two moves at one time could go round forever. */
static bool move_to(struct walk *walk, uint32_t row)
{
    struct trace_slice slice;
    if (row == TRACE_NO_ROW || walk->just_moved ||
        !trace_timeline_slice_at(walk->timeline, row, walk->time - 1, &slice))
        return false;
    walk->row = row;
    walk->just_moved = true;
    return true;
}

static int64_t delay_in(const struct trace_slice *slice, int64_t length)
{
    return MIN((int64_t)(slice->share[TRACE_SCHED_WAIT] * (double)length), length);
}

static void cross_busy(struct walk *walk, const struct trace_slice *slice)
{
    bool stalled = slice->state == TRACE_SYSCALL || slice->state == TRACE_UNKNOWN;
    int64_t end = walk->time;
    add_step(walk, slice->start, TRACE_BUSY, stalled ? slice->state : TRACE_EXEC,
             stalled ? slice->stack : TRACE_NO_STACK);
    walk->steps->items[walk->steps->count - 1].preempted += delay_in(slice, end - walk->time);
}

static void cross_wait(struct walk *walk, const struct trace_slice *wait)
{
    if (wait->waker != TRACE_NO_ROW && wait->woken <= walk->time) {
        add_step(walk, wait->woken, wait->reason, TRACE_SCHED_WAIT, wait->stack);
        if (move_to(walk, wait->waker))
            return;
    } else if (wait->waker == TRACE_NO_ROW && wait->state != TRACE_EXEC) {
        add_step(walk, wait->end - delay_in(wait, wait->end - wait->start), wait->reason,
                 TRACE_SCHED_WAIT, wait->stack);
    }
    enum trace_state state =
        wait->state == TRACE_EXEC ? TRACE_EXEC : trace_reason_state(wait->reason);
    add_step(walk, wait->start, wait->reason, state, wait->stack);
}

static const struct trace_sample *samples_of(const struct trace_timeline *timeline,
                                             const struct trace_step *step, size_t *count)
{
    return trace_timeline_samples(timeline, step->row, (struct trace_range){step->start, step->end},
                                  count);
}

static uint32_t most_sampled(const struct trace_timeline *timeline, const struct trace_step *step)
{
    size_t count;
    const struct trace_sample *samples = samples_of(timeline, step, &count);
    struct map counts = {0};
    uint32_t best = step->stack;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t seen = ++map_insert(&counts, samples[i].stack)->value;
        best = seen > most ? samples[i].stack : best;
        most = MAX(most, seen);
    }
    map_free(&counts);
    return best;
}

/* Removes what lies after `end` from steps that are latest first. */
static void cut_at(trace_steps *steps, int64_t end)
{
    size_t kept = 0;
    VEC_EACH (step, steps) {
        if (step->start >= end)
            continue;
        if (step->end > end) {
            double share = (double)(end - step->start) / (double)(step->end - step->start);
            step->preempted = (int64_t)((double)step->preempted * share);
            step->end = end;
        }
        steps->items[kept++] = *step;
    }
    steps->count = kept;
}

void trace_path(const struct trace_timeline *timeline, uint32_t row, struct trace_range range,
                trace_steps *out)
{
    const struct trace_table *table = trace_timeline_table(timeline);
    struct walk walk = {.timeline = timeline, .steps = out, .row = row};
    int64_t end = walk.time = MIN(range.to, table->threads.items[row].ended);
    walk.from = MAX(range.from, 0);
    struct trace_slice slice;
    if (end > walk.from && trace_timeline_slice_at(timeline, row, end - 1, &slice) &&
        slice.reason != TRACE_BUSY && slice.waker != TRACE_NO_ROW)
        walk.time = MAX(end, slice.woken);
    while (walk.time > walk.from) {
        if (!trace_timeline_slice_at(timeline, walk.row, walk.time - 1, &slice)) {
            if (!move_to(&walk, table->threads.items[walk.row].creator))
                break;
        } else if (slice.reason != TRACE_BUSY) {
            cross_wait(&walk, &slice);
        } else {
            cross_busy(&walk, &slice);
        }
    }
    cut_at(out, end);
    for (size_t i = 0; i < out->count / 2; i++) {
        struct trace_step step = out->items[i];
        out->items[i] = out->items[out->count - 1 - i];
        out->items[out->count - 1 - i] = step;
    }
    VEC_EACH (step, out)
        if (step->reason == TRACE_BUSY && step->state == TRACE_EXEC)
            step->stack = most_sampled(timeline, step);
}

/* The path's work on one thread. Most steps are shorter than the gap between two samples, so
 * the samples of all of them stand for all of them. */
struct path_work {
    int64_t time, samples;
};

static struct stack_times stack_times_path(const struct trace_timeline *timeline,
                                           const trace_steps *path)
{
    const struct trace_table *table = trace_timeline_table(timeline);
    struct path_work *left = xcalloc(table->threads.count + 1, sizeof *left);
    struct stack_times stack_times = {0};
    size_t count;
    VEC_EACH (step, path) {
        int64_t length = step->end - step->start - step->preempted;
        if (step->preempted > 0)
            stack_times_add(&stack_times,
                            (struct stack_time_key){.row = step->row, .state = TRACE_SCHED_WAIT}, 0,
                            step->preempted);
        if (step->reason != TRACE_BUSY || step->state != TRACE_EXEC) {
            stack_times_add(
                &stack_times,
                (struct stack_time_key){step->row, step->stack, step->state, step->reason}, 1,
                length);
            continue;
        }
        samples_of(timeline, step, &count);
        left[step->row].time += length;
        left[step->row].samples += (int64_t)count;
    }
    VEC_EACH (step, path) {
        if (step->reason != TRACE_BUSY || step->state != TRACE_EXEC)
            continue;
        struct path_work *work = &left[step->row];
        const struct trace_sample *samples = samples_of(timeline, step, &count);
        for (size_t i = 0; i < count; i++) {
            int64_t part = work->time / work->samples--;
            work->time -= part;
            stack_times_add(&stack_times,
                            (struct stack_time_key){.row = step->row, .stack = samples[i].stack}, 1,
                            part);
        }
    }
    for (size_t row = 0; row < table->threads.count; row++)
        if (left[row].time > 0)
            stack_times_add(&stack_times, (struct stack_time_key){.row = row}, 0, left[row].time);
    free(left);
    return stack_times;
}

static int compare_causes(const void *left, const void *right)
{
    const struct trace_cause *a = left;
    const struct trace_cause *b = right;
    return a->time != b->time ? COMPARE(b->time, a->time) : COMPARE(a->stack, b->stack);
}

void trace_path_causes(const struct trace *trace, const struct trace_timeline *timeline,
                       const trace_steps *path, trace_causes *out)
{
    struct stack_times stack_times = stack_times_path(timeline, path);
    trace_causes stacks = {0};
    for (size_t i = 0; i < stack_times.sums.count; i++) {
        const struct stack_time_key *key = intern_data(&stack_times.keys, i);
        VEC_PUSH(&stacks,
                 {stack_times.sums.items[i].time, key->row, key->stack, key->reason, key->state});
    }
    VEC_SORT(&stacks, compare_causes);
    struct intern places = {0};
    VEC_EACH (cause, &stacks) {
        /* Equal names of one trace are one string. */
        uintptr_t place[] = {(uintptr_t)trace_stack_summary(trace, cause->stack), cause->row,
                             cause->reason, cause->state};
        uint32_t index = intern_add(&places, place, sizeof place);
        if (index == out->count)
            VEC_PUSH(out, *cause);
        else
            out->items[index].time += cause->time;
    }
    VEC_SORT(out, compare_causes);
    intern_free(&places);
    VEC_FREE(&stacks);
    stack_times_free(&stack_times);
}

struct profile *trace_path_profile(const struct trace *trace, const struct trace_timeline *timeline,
                                   const trace_steps *path)
{
    struct stack_times stack_times = stack_times_path(timeline, path);
    struct profile *profile =
        stack_times_profile(&stack_times, trace, trace_timeline_table(timeline),
                            (struct stack_times_form){"samples", "wall", true});
    stack_times_free(&stack_times);
    return profile;
}
