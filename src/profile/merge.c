#include "profile/merge.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "profile/merge_header.h"
#include "profile/merge_tables.h"
#include "profile/sample_type.h"
#include "profile/units.h"

enum { SAMPLE_BATCH = 16 };

/* The samples' own table, because interning would store every stack a second time. */
struct sample_slot {
    uint32_t hash, sample; /* The sample's index + 1, or 0 when free. */
};

struct merger {
    struct profile *sum;
    size_t input_count;
    struct merge_tables tables;
    struct intern label_sets;
    VEC(uint32_t) label_set_starts; /* By the id in `label_sets`. */
    struct sample_slot *slots;
    size_t slot_count;
    VEC(uint32_t) key;
    VEC(struct profile_label) labels;
};

/* One input on its way into the sum. */
struct import {
    struct merger *merger;
    const struct profile *input;
    const struct merge_column *columns;
    bool negate, mark_as_base;
    struct merge_indexes indexes;
};

/* The order of keys does not count, but that of one key's values does. */
static void insert_label(struct merger *merger, struct profile_label label)
{
    VEC_PUSH(&merger->labels, label);
    struct profile_label *at = merger->labels.items + merger->labels.count - 1;
    for (; at > merger->labels.items && at[-1].key > label.key; at--)
        *at = at[-1];
    *at = label;
}

static void gather_labels(struct import *import, const struct profile_sample *sample)
{
    struct merger *merger = import->merger;
    uint32_t base_key = import->mark_as_base ? profile_intern(merger->sum, PROFILE_BASE_LABEL) : 0;
    merger->labels.count = 0;
    for (size_t i = 0; i < sample->label_count; i++) {
        struct profile_label label = import->input->labels.items[sample->first_label + i];
        label.key = merge_string(&import->indexes, label.key);
        label.text = merge_string(&import->indexes, label.text);
        label.unit = label.text ? 0 : merge_string(&import->indexes, label.unit);
        label.number = label.text ? 0 : label.number;
        if (!import->mark_as_base || label.key != base_key)
            insert_label(merger, label);
    }
    if (import->mark_as_base)
        insert_label(merger, (struct profile_label){.key = base_key,
                                                    .text = profile_intern(merger->sum, "true")});
}

/* Equal sets of labels share one run, so that samples compare them by position. */
static void import_labels(struct import *import, const struct profile_sample *from,
                          struct profile_sample *to)
{
    struct merger *merger = import->merger;
    gather_labels(import, from);
    if (merger->labels.count == 0)
        return;
    merger->key.count = 0;
    VEC_EACH (label, &merger->labels) {
        uint32_t words[] = {label->key, label->text, label->unit, label->number,
                            (uint64_t)label->number >> 32};
        VEC_APPEND(&merger->key, words, COUNT_OF(words));
    }
    uint32_t id =
        intern_add(&merger->label_sets, merger->key.items, merger->key.count * sizeof(uint32_t));
    if (id == merger->label_set_starts.count) {
        VEC_PUSH(&merger->label_set_starts, merger->sum->labels.count);
        VEC_APPEND(&merger->sum->labels, merger->labels.items, merger->labels.count);
    }
    to->first_label = merger->label_set_starts.items[id];
    to->label_count = merger->labels.count;
}

static void reserve_slots(struct merger *merger, size_t samples)
{
    size_t count = merger->slot_count ? merger->slot_count : 16;
    while (count < samples * 2)
        count *= 2;
    if (count == merger->slot_count)
        return;
    struct sample_slot *slots = xcalloc(count, sizeof *slots);
    for (size_t i = 0; i < merger->slot_count; i++) {
        if (merger->slots[i].sample == 0)
            continue;
        size_t at = merger->slots[i].hash & (count - 1);
        while (slots[at].sample != 0)
            at = (at + 1) & (count - 1);
        slots[at] = merger->slots[i];
    }
    free(merger->slots);
    merger->slots = slots;
    merger->slot_count = count;
}

static bool same_sample(const struct profile *sum, const struct profile_sample *a,
                        const struct profile_sample *b)
{
    return a->frame_count == b->frame_count && a->first_label == b->first_label &&
           a->label_count == b->label_count &&
           memcmp(sum->frames.items + a->first_frame, sum->frames.items + b->first_frame,
                  a->frame_count * sizeof(uint32_t)) == 0;
}

/* A sample in the sum's terms, whose frames lie past the end of the sum's. */
struct staged_sample {
    struct profile_sample sample;
    uint32_t hash;
    size_t index; /* In the input. */
};

/* Returns the index of the sample's equal, which is itself, with values of zero, if it is new. */
static size_t find_or_add_sample(struct merger *merger, struct profile_sample sample, uint32_t hash)
{
    struct profile *sum = merger->sum;
    size_t mask = merger->slot_count - 1;
    size_t at = hash & mask;
    for (; merger->slots[at].sample != 0; at = (at + 1) & mask) {
        size_t index = merger->slots[at].sample - 1;
        if (merger->slots[at].hash == hash && same_sample(sum, &sum->samples.items[index], &sample))
            return index;
    }
    if (sample.first_frame != sum->frames.count)
        memmove(sum->frames.items + sum->frames.count, sum->frames.items + sample.first_frame,
                sample.frame_count * sizeof(uint32_t));
    sample.first_frame = sum->frames.count;
    sum->frames.count += sample.frame_count;
    VEC_PUSH(&sum->samples, sample);
    for (size_t i = 0; i < sum->sample_types.count; i++)
        VEC_PUSH(&sum->values, 0);
    merger->slots[at] = (struct sample_slot){hash, sum->samples.count};
    return sum->samples.count - 1;
}

static struct staged_sample stage_sample(struct import *import, size_t index, size_t first_frame)
{
    struct profile *sum = import->merger->sum;
    const struct profile_sample *from = &import->input->samples.items[index];
    struct profile_sample sample = {first_frame, from->frame_count, 0, 0};
    const uint32_t *frames = profile_frames(import->input, index);
    VEC_RESERVE(&sum->frames, first_frame - sum->frames.count + from->frame_count);
    uint32_t *imported = sum->frames.items + first_frame;
    for (size_t i = 0; i < sample.frame_count; i++)
        imported[i] = import->indexes.locations[frames[i]];
    import_labels(import, from, &sample);
    uint32_t hash =
        hash_mix(hash_bytes(imported, sample.frame_count * sizeof *imported), sample.first_label);
    return (struct staged_sample){sample, hash, index};
}

static void add_staged(struct import *import, const struct staged_sample *staged)
{
    struct profile *sum = import->merger->sum;
    int64_t *sums =
        profile_values(sum, find_or_add_sample(import->merger, staged->sample, staged->hash));
    const int64_t *values = profile_values(import->input, staged->index);
    for (size_t i = 0; i < sum->sample_types.count; i++) {
        uint64_t value =
            merge_scale_value(values[import->columns[i].index], import->columns[i].ratio);
        sums[i] = profile_value_sum(sums[i], (int64_t)(import->negate ? -value : value));
    }
}

/* Each sample's slot misses the cache, so those of a batch are fetched together. */
static void import_samples(struct import *import, size_t first, size_t end)
{
    struct merger *merger = import->merger;
    struct staged_sample batch[SAMPLE_BATCH];
    size_t count = 0;
    size_t frames = merger->sum->frames.count;
    for (size_t i = first; i < end; i++) {
        if (!profile_has_value(import->input, i))
            continue;
        batch[count] = stage_sample(import, i, frames);
        frames += batch[count].sample.frame_count;
        __builtin_prefetch(&merger->slots[batch[count++].hash & (merger->slot_count - 1)]);
    }
    for (size_t i = 0; i < count; i++)
        add_staged(import, &batch[i]);
}

static bool run_import(struct import import, struct error *err)
{
    struct merger *merger = import.merger;
    const struct profile *input = import.input;
    if (merger->sum->frames.count + input->frames.count > UINT32_MAX)
        return error_set(err, "the merged profile would pass the limit of 4 billion frames");
    struct merge_column *columns = merge_header(merger->sum, input, merger->input_count == 0, err);
    if (columns == NULL)
        return false;
    merger->input_count++;
    import.columns = columns;
    import.indexes = merge_tables_add(&merger->tables, merger->sum, input);
    reserve_slots(merger, merger->sum->samples.count + input->samples.count);
    for (size_t i = 0; i < input->samples.count; i += SAMPLE_BATCH)
        import_samples(&import, i, MIN(i + SAMPLE_BATCH, input->samples.count));
    merge_indexes_free(&import.indexes);
    free(columns);
    return true;
}

struct merger *merger_create(void)
{
    struct merger *merger = xcalloc(1, sizeof *merger);
    merger->sum = profile_create();
    return merger;
}

bool merger_add(struct merger *merger, const struct profile *profile, struct error *err)
{
    return run_import((struct import){.merger = merger, .input = profile}, err);
}

static struct profile *take_sum(struct merger *merger)
{
    struct profile *sum = merger->sum;
    merge_tables_free(&merger->tables);
    intern_free(&merger->label_sets);
    VEC_FREE(&merger->label_set_starts);
    VEC_FREE(&merger->key);
    VEC_FREE(&merger->labels);
    free(merger->slots);
    free(merger);
    return sum;
}

struct profile *merger_finish(struct merger *merger)
{
    struct profile *sum = take_sum(merger);
    for (size_t i = 0; i < sum->samples.count; i++) {
        if (profile_has_value(sum, i))
            continue;
        /* Samples cancelled out. A second pass drops them, and all that only they used. */
        merger = merger_create();
        merger_add(merger, sum, NULL);
        profile_destroy(sum);
        return take_sum(merger);
    }
    return sum;
}

static struct profile *combine(const struct profile *first, struct import second, struct error *err)
{
    second.merger = merger_create();
    if (merger_add(second.merger, first, err) && run_import(second, err))
        return merger_finish(second.merger);
    profile_destroy(take_sum(second.merger));
    return NULL;
}

struct profile *profile_merge(const struct profile *first, const struct profile *second,
                              struct error *err)
{
    return combine(first, (struct import){.input = second}, err);
}

struct profile *profile_subtract(const struct profile *profile, const struct profile *base,
                                 enum subtraction kind, struct error *err)
{
    struct import import = {
        .input = base, .negate = true, .mark_as_base = kind == SUBTRACT_LABELLED};
    return combine(profile, import, err);
}

struct profile *profile_compact(const struct profile *profile)
{
    struct merger *merger = merger_create();
    merger_add(merger, profile, NULL);
    return merger_finish(merger);
}

static struct intern copy_intern(const struct intern *table)
{
    struct intern copy = {0};
    VEC_EACH (key, &table->keys)
        intern_add(&copy, key->data, key->size);
    return copy;
}

/* Gives a shallow copy of an array its own items. */
#define UNSHARE(vec)                                                                               \
    do {                                                                                           \
        __typeof__(*(vec)) shared = *(vec);                                                        \
        *(vec) = (__typeof__(*(vec))){0};                                                          \
        VEC_APPEND(vec, shared.items, shared.count);                                               \
    } while (0)

struct profile *profile_copy(const struct profile *profile)
{
    struct profile *copy = xmalloc(sizeof *copy);
    *copy = *profile;
    copy->strings = copy_intern(&profile->strings);
    copy->function_index = copy_intern(&profile->function_index);
    UNSHARE(&copy->sample_types);
    UNSHARE(&copy->mappings);
    UNSHARE(&copy->functions);
    UNSHARE(&copy->locations);
    UNSHARE(&copy->lines);
    UNSHARE(&copy->samples);
    UNSHARE(&copy->frames);
    UNSHARE(&copy->labels);
    UNSHARE(&copy->values);
    UNSHARE(&copy->comments);
    return copy;
}

static bool scale_sample(struct profile *profile, size_t sample, void *ratios)
{
    int64_t *values = profile_values(profile, sample);
    for (size_t i = 0; i < profile->sample_types.count; i++)
        values[i] = merge_scale_value(values[i], ((const double *)ratios)[i]);
    return profile_has_value(profile, sample);
}

/* Multiplies each sample type by its ratio, rounding, and removes samples that become zero. */
static void profile_scale(struct profile *profile, const double *ratios)
{
    profile_retain_samples(profile, scale_sample, (void *)ratios);
}

static double column_sum(const struct profile *profile, size_t index)
{
    int64_t sum = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        sum = profile_value_sum(sum, profile_values(profile, i)[index]);
    return (double)sum;
}

bool profile_normalize(struct profile *profile, const struct profile *base, struct error *err)
{
    double *ratios = xcalloc(profile->sample_types.count, sizeof *ratios);
    bool any_common = false;
    for (size_t i = 0; i < profile->sample_types.count; i++) {
        struct profile_value_type type = profile->sample_types.items[i];
        int found = sample_type_find(base, profile_text(profile, type.type));
        ratios[i] = 1;
        if (found < 0)
            continue;
        double units = unit_ratio(profile_text(base, base->sample_types.items[found].unit),
                                  profile_text(profile, type.unit));
        double own = column_sum(profile, i);
        ratios[i] = own == 0 ? 0 : column_sum(base, found) * units / own;
        any_common |= units != 0;
    }
    if (any_common)
        profile_scale(profile, ratios);
    free(ratios);
    return any_common || error_set(err, "incompatible profiles: no sample type in common");
}
