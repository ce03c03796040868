#include "report/history/cpu_mix.h"

enum { CUTS = 2, PARTS_PER_CUT = CPU_MIX_PARTS / CUTS, JOINED_PARTS = 8 };

struct function_time {
    double time;
    uint32_t function;
};

typedef VEC(struct function_time) function_times;

struct cpu_mix {
    const struct history_names *names;
    struct recorded_type type;
    const history_points *points;
    size_t stack_count;
    double *own, *below; /* By stack: its time, and that with the stacks that it is the root of. */
    function_times functions;
    uint8_t (*parts)[CUTS]; /* By series. */
    float *cells;
    size_t point; /* Of the last entry. */
};

static bool sum_stacks(struct cpu_mix *mix, const struct history *history, struct error *err)
{
    const history_points *points = mix->points;
    struct history_sum *sums = xcalloc(mix->names->series.count, sizeof *sums);
    bool is_read =
        history_add_sums(history, mix->type.kind, points->items[0].from_ns, -1, sums, err) &&
        history_add_sums(history, mix->type.kind, points->items[points->count - 1].to_ns, 1, sums,
                         err);
    for (size_t series = 1; series < mix->names->series.count; series++)
        if (sums[series].values[mix->type.index] > 0)
            mix->own[mix->names->series.items[series].stack] +=
                (double)sums[series].values[mix->type.index];
    free(sums);
    return is_read;
}

/* Recursion counts more than once, which only moves the cut. */
static void sum_functions(struct cpu_mix *mix, struct stack_functions *functions)
{
    for (size_t stack = mix->stack_count - 1; stack > 0; stack--) {
        if ((mix->below[stack] += mix->own[stack]) == 0)
            continue;
        uint32_t location;
        mix->below[names_pop(mix->names, stack, &location)] += mix->below[stack];
        struct function_list here = stack_functions_at(functions, location);
        while (mix->functions.count < functions->all.count)
            VEC_PUSH(&mix->functions, {0, mix->functions.count});
        for (size_t i = 0; i < here.count; i++)
            mix->functions.items[here.items[i]].time += mix->below[stack];
    }
}

static int largest_first(const void *a, const void *b)
{
    const struct function_time *first = a;
    const struct function_time *second = b;
    return first->time != second->time ? COMPARE(second->time, first->time)
                                       : COMPARE(first->function, second->function);
}

/* A stack with no function under the limit belongs to its rarest. */
static void assign_parts(struct cpu_mix *mix, struct stack_functions *functions, int cut,
                         double limit)
{
    const struct function_time *times = mix->functions.items;
    uint32_t *owners = xcalloc(mix->stack_count, sizeof *owners);
    struct function_time *owned = xcalloc(mix->functions.count + 1, sizeof *owned);
    for (size_t stack = 1; stack < mix->stack_count; stack++) {
        if (mix->below[stack] == 0)
            continue;
        uint32_t location;
        uint32_t callers = names_pop(mix->names, stack, &location);
        struct function_list here = stack_functions_at(functions, location);
        uint32_t owner = callers != 0 ? owners[callers] : here.items[here.count - 1];
        for (size_t i = here.count; i-- > 0 && times[owner].time >= limit;)
            owner = times[here.items[i]].time <= times[owner].time ? here.items[i] : owner;
        owners[stack] = owner;
        owned[owner].time += mix->own[stack];
    }
    for (size_t i = 0; i < mix->functions.count; i++)
        owned[i].function = i;
    qsort(owned, mix->functions.count, sizeof *owned, largest_first);
    uint8_t *parts = xcalloc(mix->functions.count + 1, sizeof *parts);
    for (size_t rank = 0; rank < mix->functions.count; rank++)
        parts[owned[rank].function] =
            rank < PARTS_PER_CUT ? rank : PARTS_PER_CUT - 1 - rank % JOINED_PARTS;
    for (size_t series = 0; series < mix->names->series.count; series++)
        mix->parts[series][cut] =
            cut * PARTS_PER_CUT + parts[owners[mix->names->series.items[series].stack]];
    free(parts);
    free(owned);
    free(owners);
}

static void add_entry(void *context, const struct history_entry *entry)
{
    struct cpu_mix *mix = context;
    const struct history_point *points = mix->points->items;
    size_t count = mix->points->count;
    if (entry->from_ns < points[mix->point].from_ns || entry->from_ns >= points[mix->point].to_ns) {
        if (entry->from_ns < points[0].from_ns || entry->from_ns >= points[count - 1].to_ns)
            return;
        mix->point = 0;
        for (size_t end = count; end - mix->point > 1;) {
            size_t middle = mix->point + (end - mix->point) / 2;
            *(points[middle].from_ns <= entry->from_ns ? &mix->point : &end) = middle;
        }
    }
    mix->cells[CPU_MIX_PARTS * count + mix->point] += (float)(entry->from_ns == entry->to_ns);
    for (int cut = 0; cut < CUTS; cut++)
        mix->cells[mix->parts[entry->series][cut] * count + mix->point] +=
            (float)entry->values[mix->type.index];
}

float *cpu_mix_read(const struct history *history, struct stack_functions *functions,
                    const history_points *points, struct error *err)
{
    struct cpu_mix mix = {&history->names, recorded_type_find(history, "cpu", "cpu"), points,
                          .stack_count = intern_count(&history->names.tables[NAMES_STACK])};
    mix.cells = xcalloc((CPU_MIX_PARTS + 1) * points->count, sizeof *mix.cells);
    if (mix.type.kind == 0)
        return mix.cells;
    mix.own = xcalloc(mix.stack_count, sizeof *mix.own);
    mix.below = xcalloc(mix.stack_count, sizeof *mix.below);
    mix.parts = xcalloc(history->names.series.count, sizeof *mix.parts);
    bool is_read = sum_stacks(&mix, history, err);
    if (is_read) {
        sum_functions(&mix, functions);
        assign_parts(&mix, functions, 0, mix.below[0] / 2);
        assign_parts(&mix, functions, 1, mix.below[0] / 10);
        is_read =
            history_read_entries(history, mix.type.kind, points->items[0].from_ns,
                                 points->items[points->count - 1].to_ns, add_entry, &mix, err);
    }
    free(mix.own);
    free(mix.below);
    free(mix.parts);
    VEC_FREE(&mix.functions);
    if (is_read)
        return mix.cells;
    free(mix.cells);
    return NULL;
}
