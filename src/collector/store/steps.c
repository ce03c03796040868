#include "collector/store/steps.h"

#include <sys/param.h>

#include "collector/store/clocks.h"
#include "history/file/grid.h"

/* A shorter wait counts in the step in which it ends. */
#define LONG_SPAN_NS (20 * NS_PER_MS)

#define LONG_DELAY_NS (60 * NS_PER_S)

static struct step *current_step(struct steps *steps)
{
    int64_t from_ns = steps->is_kept ? steps->at_ns - steps->at_ns % HISTORY_STEP_NS : 0;
    for (size_t i = steps->open.count; i-- > 0;)
        if (steps->open.items[i]->from_ns == from_ns)
            return steps->open.items[i];
    struct step *step = xmalloc(sizeof *step);
    *step = (struct step){from_ns, from_ns + HISTORY_STEP_NS, .clock_gap_ns = clocks_gap_ns()};
    VEC_PUSH(&steps->open, step);
    return step;
}

void steps_add(struct steps *steps, enum kind_id kind, const struct sample_row *change,
               int64_t span_ns, uint32_t tid)
{
    if (!steps->is_kept && steps->windows[kind].count == 0)
        return;
    struct step *step = current_step(steps);
    struct step_table *table = &step->kinds[kind];
    uint32_t row = sample_table_add_row(&table->changes, change);
    if (!steps->is_kept)
        return;
    int64_t from_ns = MAX(steps->at_ns - span_ns, 0);
    size_t earlier_parts = table->parts.count;
    if (tid != 0) {
        VEC_PUSH(&table->parts, {steps->at_ns, steps->at_ns, change->total, row, tid});
    } else if (span_ns >= LONG_SPAN_NS && from_ns < step->from_ns) {
        double share = (double)(step->from_ns - from_ns) / (double)(steps->at_ns - from_ns);
        VEC_PUSH(&table->parts,
                 {from_ns, step->from_ns, {0, trunc(change->total.amount * share)}, row, 0});
    }
    steps->part_count += table->parts.count - earlier_parts;
}

void steps_set_gauges(struct steps *steps, int64_t resident_bytes, int64_t threads)
{
    if (!steps->is_kept)
        return;
    struct step *step = current_step(steps);
    step->resident_bytes = resident_bytes;
    step->threads = threads;
}

void steps_seal(struct steps *steps)
{
    VEC_EACH (step, &steps->open)
        for (int kind = 0; kind < KIND_COUNT; kind++)
            VEC_EACH (window, &steps->windows[kind])
                VEC_EACH (row, &(*step)->kinds[kind].changes.rows)
                    sample_table_add_row(*window, row);
    if (steps->is_kept) {
        VEC_APPEND(&steps->sealed, steps->open.items, steps->open.count);
        steps->open.count = 0;
    }
    step_list_free(&steps->open);
}

void steps_open_window(struct steps *steps, enum kind_id kind, struct sample_table *window)
{
    steps_seal(steps);
    VEC_PUSH(&steps->windows[kind], window);
}

void steps_close_window(struct steps *steps, enum kind_id kind, struct sample_table *window)
{
    VEC_REMOVE_IF(open, &steps->windows[kind], *open == window);
}

/* Parts of one second stay in the order in which they were sealed. */
static void sort_steps(step_list *list)
{
    for (size_t i = 1; i < list->count; i++) {
        struct step *moved = list->items[i];
        size_t at = i;
        for (; at > 0 && list->items[at - 1]->from_ns > moved->from_ns; at--)
            list->items[at] = list->items[at - 1];
        list->items[at] = moved;
    }
}

step_list steps_take(struct steps *steps)
{
    steps_seal(steps);
    step_list taken = steps->sealed;
    steps->sealed = (step_list){0};
    steps->part_count = 0;
    sort_steps(&taken);
    return taken;
}

void step_table_merge_rows(struct step_table *table)
{
    uint32_t *moved = sample_table_merge_rows(&table->changes);
    VEC_EACH (part, &table->parts)
        part->row = moved[part->row];
    free(moved);
}

void step_table_clear(struct step_table *table)
{
    sample_table_clear(&table->changes);
    VEC_FREE(&table->parts);
}

static void step_free(struct step *step)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        step_table_clear(&step->kinds[kind]);
    free(step);
}

static void absorb(struct step *sum, struct step *later)
{
    sum->to_ns = MAX(sum->to_ns, later->to_ns);
    if (later->threads != 0) {
        sum->resident_bytes = later->resident_bytes;
        sum->threads = later->threads;
    }
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VEC_EACH (row, &later->kinds[kind].changes.rows)
            sample_table_add_row(&sum->kinds[kind].changes, row);
    step_free(later);
}

void steps_shrink(struct steps *steps)
{
    step_list all = steps_take(steps);
    bool is_long =
        all.count > 0 && all.items[all.count - 1]->from_ns - all.items[0]->from_ns > LONG_DELAY_NS;
    VEC_EACH (step, &all) {
        for (int kind = 0; kind < KIND_COUNT; kind++)
            VEC_FREE(&(*step)->kinds[kind].parts);
        size_t count = steps->sealed.count;
        struct step *last = count > 0 ? steps->sealed.items[count - 1] : NULL;
        if (last != NULL && (is_long || last->from_ns == (*step)->from_ns))
            absorb(last, *step);
        else
            VEC_PUSH(&steps->sealed, *step);
    }
    VEC_FREE(&all);
}

static size_t table_bytes(const struct steps *steps, const step_list *list)
{
    size_t bytes = 0;
    VEC_EACH (step, list)
        for (int kind = 0; kind < KIND_COUNT; kind++)
            bytes += sample_table_bytes(&(*step)->kinds[kind].changes) *
                     (list == &steps->open ? 1 + steps->windows[kind].count : 1);
    return bytes;
}

size_t steps_bytes(const struct steps *steps)
{
    size_t bytes = steps_timed_bytes(steps) + table_bytes(steps, &steps->open) +
                   table_bytes(steps, &steps->sealed);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VEC_EACH (window, &steps->windows[kind])
            bytes += sample_table_bytes(*window);
    return bytes;
}

size_t steps_timed_bytes(const struct steps *steps)
{
    return steps->part_count * sizeof(struct timed_part);
}

void step_list_free(step_list *list)
{
    VEC_EACH (step, list)
        step_free(*step);
    VEC_FREE(list);
}

void steps_free(struct steps *steps)
{
    step_list_free(&steps->open);
    step_list_free(&steps->sealed);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VEC_FREE(&steps->windows[kind]);
}
