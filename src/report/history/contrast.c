#include "report/history/contrast.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/map.h"

/* Parts of the largest excess that a function needs: less, if only a poor name has more. */
#define MOST 0.6
#define MUCH 0.4
#define SOME 0.25
/* A rise of a function's share by this much is more than a busier spell of the same work. */
#define OTHER_CODE_RISE 0.25
#define UNUSUAL_RATIO 10

struct function_sum {
    struct contrast_sum sum;
    double depth, height; /* From the leaf and from the root, times the value. */
    double above;         /* The value of the stacks in which it calls the function to be named. */
    size_t marker;        /* The last stack that counted, so that recursion counts once. */
};

typedef VEC(struct function_sum) function_sums;

void contrast_init(struct contrast *contrast, const struct history *history)
{
    *contrast = (struct contrast){.history = history};
    stack_functions_init(&contrast->functions, &history->names);
    contrast->places = xcalloc(intern_count(&history->names.tables[NAMES_STACK]), sizeof(uint32_t));
}

void contrast_free(struct contrast *contrast)
{
    stack_functions_free(&contrast->functions);
    VEC_FREE(&contrast->stacks);
    free(contrast->places);
}

static void start(struct contrast *contrast, struct recorded_type type)
{
    VEC_EACH (each, &contrast->stacks)
        contrast->places[each->stack] = 0;
    contrast->stacks.count = 0;
    contrast->total = (struct contrast_sum){0};
    contrast->type = type;
    contrast->work += contrast->history->chunks.count / 8;
}

static void add_series(struct contrast *contrast, size_t series, struct contrast_sum sum)
{
    if (sum.value == 0 && sum.normal == 0)
        return;
    uint32_t stack = contrast->history->names.series.items[series].stack;
    if (contrast->places[stack] == 0) {
        VEC_PUSH(&contrast->stacks, {.stack = stack});
        contrast->places[stack] = contrast->stacks.count;
    }
    contrast->stacks.items[contrast->places[stack] - 1].sum.value += sum.value;
    contrast->stacks.items[contrast->places[stack] - 1].sum.normal += sum.normal;
    contrast->stacks.items[contrast->places[stack] - 1].sum.samples += sum.samples;
    contrast->total.value += sum.value;
    contrast->total.normal += sum.normal;
}

struct contrast_reading {
    struct contrast *contrast;
    struct history_range range;
    const history_ranges *normal;
    double scale;
};

static void add_entry(void *context, const struct history_entry *entry)
{
    const struct contrast_reading *reading = context;
    struct contrast *contrast = reading->contrast;
    size_t type = contrast->type.index;
    contrast->work++;
    struct contrast_sum sum = {
        .value = (double)entry_between(entry, type, reading->range.from_ns, reading->range.to_ns)};
    if (sum.value != 0)
        sum.samples = entry->from_ns == entry->to_ns ? 1 : INFINITY;
    VEC_EACH (span, reading->normal)
        sum.normal +=
            reading->scale * (double)entry_between(entry, type, span->from_ns, span->to_ns);
    add_series(contrast, entry->series, sum);
}

bool contrast_read(struct contrast *contrast, struct recorded_type type, struct history_range range,
                   const history_ranges *normal, struct error *err)
{
    start(contrast, type);
    struct history_range all = range;
    int64_t normal_ns = 0;
    VEC_EACH (span, normal) {
        normal_ns += span->to_ns - span->from_ns;
        all = (struct history_range){MIN(all.from_ns, span->from_ns), MAX(all.to_ns, span->to_ns)};
    }
    struct contrast_reading reading = {
        contrast, range, normal, (double)(range.to_ns - range.from_ns) / (double)MAX(normal_ns, 1)};
    return type.kind == 0 || history_read_entries(contrast->history, type.kind, all.from_ns,
                                                  all.to_ns, add_entry, &reading, err);
}

bool contrast_read_sums(struct contrast *contrast, struct recorded_type type,
                        struct history_range range, struct error *err)
{
    const struct history *history = contrast->history;
    start(contrast, type);
    struct history_sum *sums = xcalloc(history->names.series.count, sizeof *sums);
    bool is_read =
        type.kind == 0 || (history_add_sums(history, type.kind, range.from_ns, -1, sums, err) &&
                           history_add_sums(history, type.kind, range.to_ns, 1, sums, err));
    for (size_t series = 1; series < history->names.series.count; series++)
        add_series(contrast, series,
                   (struct contrast_sum){.value = (double)sums[series].values[type.index]});
    free(sums);
    return is_read;
}

static bool is_unusual(struct contrast_sum sum)
{
    return sum.value > UNUSUAL_RATIO * sum.normal;
}

bool contrast_keep_unusual(struct contrast *contrast, double least)
{
    double unusual = 0;
    VEC_EACH (each, &contrast->stacks)
        unusual += is_unusual(each->sum) ? each->sum.value : 0;
    if (unusual < least)
        return false;
    VEC_EACH (each, &contrast->stacks)
        each->sum.value = is_unusual(each->sum) ? each->sum.value : 0;
    contrast->total.value = unusual;
    return true;
}

static void sum_functions(struct contrast *contrast, function_sums *sums)
{
    for (size_t i = 0; i < contrast->stacks.count; i++) {
        const struct contrast_stack *each = &contrast->stacks.items[i];
        struct function_list path = stack_functions_of(&contrast->functions, each->stack);
        contrast->work += path.count;
        while (sums->count < contrast->functions.all.count)
            VEC_PUSH(sums, {.marker = 0});
        for (size_t depth = 0; depth < path.count; depth++) {
            struct function_sum *sum = &sums->items[path.items[depth]];
            if (sum->marker == i + 1)
                continue;
            sum->marker = i + 1;
            sum->sum.value += each->sum.value;
            sum->sum.normal += each->sum.normal;
            sum->sum.samples += each->sum.samples;
            sum->height += (double)(path.count - 1 - depth) * each->sum.value;
            sum->depth += (double)depth * each->sum.value;
        }
    }
    contrast->work += sums->count;
}

static double excess_of(struct contrast_sum sum)
{
    return sum.value > 0 ? sum.value - MAX(sum.normal, 0) : 0;
}

static double rise_of(const struct contrast *contrast, struct contrast_sum sum)
{
    if (contrast->total.value <= 0 || contrast->total.normal <= 0)
        return 0;
    return sum.value / contrast->total.value - sum.normal / contrast->total.normal;
}

/* What a function must have to be named. */
struct function_bar {
    double excess, rise, above;
    enum function_worth worth;
    bool may_dispatch;
};

static double depth_of(const struct function_sum *sum)
{
    return sum->depth / sum->sum.value;
}

/* An event loop or a pool's thread: at the root of deep stacks, it is above all kinds of work. */
static bool only_dispatches(const struct function_sum *sum)
{
    return sum->height / sum->sum.value < 1.5 && depth_of(sum) > 4;
}

/* The innermost that passes, or with `direction` -1 the outermost. */
static uint32_t pick(struct contrast *contrast, const function_sums *sums, struct function_bar bar,
                     int direction)
{
    const struct function_sum *best = NULL;
    VEC_EACH (sum, sums) {
        if (excess_of(sum->sum) < bar.excess || rise_of(contrast, sum->sum) < bar.rise ||
            sum->above < bar.above || (!bar.may_dispatch && only_dispatches(sum)) ||
            stack_function_worth(&contrast->functions, sum - sums->items) > bar.worth)
            continue;
        double nearer = best != NULL ? (depth_of(best) - depth_of(sum)) * direction : 1;
        if (nearer > 0 || (nearer == 0 && excess_of(sum->sum) > excess_of(best->sum)))
            best = sum;
    }
    return best != NULL ? (uint32_t)(best - sums->items) : INTERN_NONE;
}

/* Other code is best placed by where it leaves the usual paths, which only CPU samples cover.
 * Otherwise it is the nearest caller. */
static uint32_t pick_caller(struct contrast *contrast, function_sums *sums,
                            const struct explanation *found)
{
    for (size_t i = 0; i < contrast->stacks.count; i++) {
        const struct contrast_stack *each = &contrast->stacks.items[i];
        if (each->sum.value == 0)
            continue;
        struct function_list path = stack_functions_of(&contrast->functions, each->stack);
        contrast->work += path.count;
        size_t marker = contrast->stacks.count + 1 + i;
        bool is_above = false;
        for (size_t depth = 0; depth < path.count; depth++) {
            struct function_sum *sum = &sums->items[path.items[depth]];
            is_above |= path.items[depth] == found->function;
            if (is_above && path.items[depth] != found->function && sum->marker != marker) {
                sum->marker = marker;
                sum->above += each->sum.value;
            }
        }
    }
    const char *kind = contrast->history->names.kinds.items[contrast->type.kind].name;
    bool is_outermost = found->is_other_code && strcmp(kind, "cpu") == 0;
    struct function_bar bar = {excess_of(found->sum) / 2,
                               is_outermost ? 0.9 * rise_of(contrast, found->sum) : -INFINITY,
                               0.8 * found->sum.value, WORTH_OWN, false};
    return pick(contrast, sums, bar, is_outermost ? -1 : 1);
}

struct explanation contrast_explain(struct contrast *contrast)
{
    static const struct {
        double part;
        enum function_worth worth;
        bool may_dispatch;
    } tries[] = {{MOST, WORTH_OWN, false},    {MUCH, WORTH_OWN, false}, {MOST, WORTH_OWN, true},
                 {MOST, WORTH_UNNAMED, true}, {SOME, WORTH_OWN, true},  {SOME, WORTH_MAIN, true},
                 {SOME, WORTH_INTERNAL, true}};
    function_sums sums = {0};
    sum_functions(contrast, &sums);
    double excess = 0;
    double rise = 0;
    VEC_EACH (sum, &sums)
        excess = fmax(excess, excess_of(sum->sum));
    VEC_EACH (sum, &sums)
        if (excess_of(sum->sum) >= MOST * excess)
            rise = fmax(rise, rise_of(contrast, sum->sum));

    struct explanation found = {INTERN_NONE, INTERN_NONE, .is_other_code = rise >= OTHER_CODE_RISE};
    for (size_t i = 0; excess > 0 && found.function == INTERN_NONE && i < COUNT_OF(tries); i++) {
        struct function_bar bar = {tries[i].part * excess,
                                   found.is_other_code ? tries[i].part * rise : -INFINITY,
                                   -INFINITY, tries[i].worth, tries[i].may_dispatch};
        found.function = pick(contrast, &sums, bar, 1);
    }
    if (found.function != INTERN_NONE) {
        found.sum = sums.items[found.function].sum;
        found.caller = pick_caller(contrast, &sums, &found);
    }
    VEC_FREE(&sums);
    return found;
}

struct function_following {
    struct contrast *contrast;
    uint32_t function;
    const struct history_point *points;
    size_t count;
    double *amounts;
    struct map has_function; /* By stack: 1 for no and 2 for yes. */
};

static void follow_entry(void *context, const struct history_entry *entry)
{
    struct function_following *following = context;
    struct contrast *contrast = following->contrast;
    const struct history_point *points = following->points;
    contrast->work++;
    if (entry_end_ns(entry) <= points[0].from_ns ||
        entry->from_ns >= points[following->count - 1].to_ns)
        return;
    uint32_t stack = contrast->history->names.series.items[entry->series].stack;
    struct map_entry *known = map_insert(&following->has_function, stack);
    if (known->value == 0) {
        struct function_list path = stack_functions_of(&contrast->functions, stack);
        contrast->work += path.count;
        known->value = 1;
        for (size_t i = 0; i < path.count; i++)
            known->value = path.items[i] == following->function ? 2 : known->value;
    }
    for (size_t i = 0; known->value == 2 && i < following->count; i++)
        following->amounts[i] +=
            (double)entry_between(entry, contrast->type.index, points[i].from_ns, points[i].to_ns);
}

bool contrast_follow(struct contrast *contrast, uint32_t function,
                     const struct history_point *points, size_t count, double *amounts,
                     struct error *err)
{
    struct function_following following = {contrast, function, points, .count = count};
    following.amounts = amounts;
    bool is_read = history_read_entries(contrast->history, contrast->type.kind, points[0].from_ns,
                                        points[count - 1].to_ns, follow_entry, &following, err);
    map_free(&following.has_function);
    return is_read;
}

const char *contrast_name(const struct contrast *contrast, uint32_t function, struct arena *storage)
{
    const struct intern *texts = &contrast->functions.texts;
    return function != INTERN_NONE
               ? arena_copy(storage, intern_data(texts, function), intern_size(texts, function))
               : "";
}
