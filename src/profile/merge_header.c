#include "profile/merge_header.h"

#include <math.h>
#include <string.h>

#include "profile/sample_type.h"
#include "profile/units.h"

int64_t merge_scale_value(int64_t value, double ratio)
{
    return ratio == 1 ? value : profile_value_of(round((double)value * ratio));
}

static uint32_t import(struct profile *sum, const struct profile *input, uint32_t string)
{
    return profile_intern(sum, profile_text(input, string));
}

static struct profile_value_type import_type(struct profile *sum, const struct profile *input,
                                             struct profile_value_type type)
{
    return (struct profile_value_type){import(sum, input, type.type),
                                       import(sum, input, type.unit)};
}

/* The input's type that goes with the sum's type `index`, or -1. Names may repeat. */
static int counterpart(const struct profile *sum, const struct profile *input, size_t index)
{
    const char *name = profile_text(sum, sum->sample_types.items[index].type);
    if (index < input->sample_types.count &&
        strcmp(name, profile_text(input, input->sample_types.items[index].type)) == 0)
        return (int)index;
    return sample_type_find(input, name);
}

static bool check_sample_types(const struct profile *sum, const struct profile *input,
                               struct error *err)
{
    size_t common = 0;
    for (size_t i = 0; i < sum->sample_types.count; i++) {
        int found = counterpart(sum, input, i);
        if (found < 0)
            continue;
        common++;
        const char *ours = profile_text(sum, sum->sample_types.items[i].unit);
        const char *theirs = profile_text(input, input->sample_types.items[found].unit);
        if (unit_ratio(theirs, ours) == 0)
            return error_set(err, "incompatible profiles: %s is in %s in one and %s in another",
                             profile_text(sum, sum->sample_types.items[i].type), ours, theirs);
    }
    if (common > 0)
        return true;
    struct buffer lists = {0};
    sample_type_list(sum, &lists);
    buffer_puts(&lists, " against ");
    sample_type_list(input, &lists);
    error_set(err, "incompatible profiles: no sample type in common (%s)", buffer_text(&lists));
    buffer_free(&lists);
    return false;
}

/* Formats such as folded stacks state no period, and so agree with any. */
static bool check_period_type(const struct profile *sum, const struct profile *input,
                              struct error *err)
{
    const char *our_type = profile_text(sum, sum->period_type.type);
    const char *our_unit = profile_text(sum, sum->period_type.unit);
    const char *type = profile_text(input, input->period_type.type);
    const char *unit = profile_text(input, input->period_type.unit);
    if (!*our_type || !*type || (strcmp(our_type, type) == 0 && unit_ratio(unit, our_unit) != 0))
        return true;
    return error_set(err, "incompatible profiles: the period types are %s/%s and %s/%s", our_type,
                     our_unit, type, unit);
}

/* Rebuilds the sum's values from the columns that it keeps. */
static void reshape(struct profile *sum, const struct merge_column *kept, size_t count)
{
    int64_t *to = sum->values.items;
    for (size_t sample = 0; sample < sum->samples.count; sample++)
        for (size_t i = 0; i < count; i++)
            *to++ = merge_scale_value(profile_values(sum, sample)[kept[i].index], kept[i].ratio);
    sum->values.count = sum->samples.count * count;
    for (size_t i = 0; i < count; i++)
        sum->sample_types.items[i] = sum->sample_types.items[kept[i].index];
    sum->sample_types.count = count;
}

/* pprof's rule: a profile whose list of types changes defaults to the first type left. */
static uint32_t default_type(const struct profile *sum, uint32_t own, bool types_changed)
{
    bool survives = own != 0 && sample_type_find(sum, profile_text(sum, own)) >= 0;
    return survives || !types_changed ? own : sum->sample_types.items[0].type;
}

static struct merge_column *merge_sample_types(struct profile *sum, const struct profile *input)
{
    size_t width = sum->sample_types.count;
    struct merge_column *columns = xcalloc(width, sizeof *columns);
    struct merge_column *kept = xcalloc(width, sizeof *kept);
    size_t count = 0;
    bool rescaled = false;
    bool reordered = false;
    for (size_t i = 0; i < width; i++) {
        int found = counterpart(sum, input, i);
        if (found < 0)
            continue;
        struct profile_value_type *type = &sum->sample_types.items[i];
        const char *ours = profile_text(sum, type->unit);
        const char *theirs = profile_text(input, input->sample_types.items[found].unit);
        columns[count] = (struct merge_column){found, unit_ratio(theirs, ours)};
        kept[count] = (struct merge_column){i, 1};
        if (columns[count].ratio < 1) {
            columns[count].ratio = 1;
            kept[count].ratio = unit_ratio(ours, theirs);
            type->unit = profile_intern(sum, theirs);
            rescaled = true;
        }
        reordered |= (size_t)found != count++;
    }
    if (rescaled || count != width)
        reshape(sum, kept, count);
    free(kept);

    sum->default_sample_type = default_type(sum, sum->default_sample_type, count != width);
    if (sum->default_sample_type == 0)
        sum->default_sample_type = default_type(sum, import(sum, input, input->default_sample_type),
                                                reordered || count != input->sample_types.count);
    return columns;
}

static void merge_period(struct profile *sum, const struct profile *input)
{
    if (sum->period_type.type == 0)
        sum->period_type = import_type(sum, input, input->period_type);
    const char *ours = profile_text(sum, sum->period_type.unit);
    const char *theirs = profile_text(input, input->period_type.unit);
    double ratio = unit_ratio(theirs, ours);
    if (ratio > 0 && ratio < 1) {
        sum->period = merge_scale_value(sum->period, unit_ratio(ours, theirs));
        sum->period_type.unit = profile_intern(sum, theirs);
        ratio = 1;
    }
    int64_t period = merge_scale_value(input->period, ratio);
    if (sum->period == 0 || period > sum->period)
        sum->period = period;
}

static void merge_comments(struct profile *sum, const struct profile *input)
{
    size_t most = intern_count(&sum->strings) + input->comments.count;
    bool *is_comment = xcalloc(most, sizeof *is_comment);
    VEC_EACH (comment, &sum->comments)
        is_comment[*comment] = true;
    VEC_EACH (comment, &input->comments) {
        uint32_t string = import(sum, input, *comment);
        if (!is_comment[string])
            VEC_PUSH(&sum->comments, string);
        is_comment[string] = true;
    }
    free(is_comment);
}

struct merge_column *merge_header(struct profile *sum, const struct profile *input, bool is_first,
                                  struct error *err)
{
    if (is_first) {
        VEC_EACH (type, &input->sample_types)
            VEC_PUSH(&sum->sample_types, import_type(sum, input, *type));
        sum->drop_frames = import(sum, input, input->drop_frames);
        sum->keep_frames = import(sum, input, input->keep_frames);
    } else if (!check_sample_types(sum, input, err) || !check_period_type(sum, input, err)) {
        return NULL;
    }
    if (input->time_ns != 0 && (sum->time_ns == 0 || input->time_ns < sum->time_ns))
        sum->time_ns = input->time_ns;
    sum->duration_ns = profile_value_sum(sum->duration_ns, input->duration_ns);
    if (sum->doc_url == 0)
        sum->doc_url = import(sum, input, input->doc_url);
    merge_period(sum, input);
    merge_comments(sum, input);
    return merge_sample_types(sum, input);
}
