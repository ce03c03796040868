#include "collector/output/shapes.h"

#include <string.h>

#include "profile/filter.h"
#include "profile/merge.h"
#include "profile/runtime_frames.h"

struct shaping {
    struct builder builder;
    const struct extract *extract;
    struct map lock_stacks; /* By stack: 1 if it is not in a lock function, 2 if it is. */
    struct buffer text;
};

static void describe_types(struct profile *profile, const struct extract *extract)
{
    const struct shape *shape = extract->shape;
    for (size_t i = 0; i < COUNT_OF(shape->types) && shape->types[i][0] != NULL; i++)
        profile_add_sample_type(profile, shape->types[i][0], shape->types[i][1]);
    if (shape->id == SHAPE_RESOURCE)
        profile_add_sample_type(profile, extract->name, "count");
    for (size_t i = 0; extract->with_fractions && i < SHAPE_FRACTION_TYPES; i++)
        profile_add_sample_type(profile, i == 0 ? "count" : "amount", PROFILES_FRACTION);
    if (shape->id == SHAPE_ALLOCS)
        profile->default_sample_type = profile_intern(profile, "alloc_space");
    profile->period_type.type =
        profile_intern(profile, shape->period_type[0] ? shape->period_type[0] : extract->name);
    profile->period_type.unit = profile_intern(profile, shape->period_type[1]);
    struct tally_pair sum = {0};
    VEC_EACH (row, &extract->rows)
        tally_pair_add(&sum, row->total);
    /* Wall samples come less often when there are many threads. */
    bool has_own_pace = shape->id == SHAPE_WALL && sum.count > 0;
    profile->period = has_own_pace ? whole_number(sum.amount / sum.count) : extract->period;
    /* Thousands of threads wait for 146 years in a few weeks. */
    if (sum.amount > (double)whole_number(INFINITY))
        profile_add_comment(profile, "The totals have outgrown 64 bits, so the largest values read "
                                     "too low. Ask for a window, with -seconds.");
}

/* Go cuts the heap's fractions off; so must we, to give its numbers. */
static void fill_values(const struct shape *shape, const struct tally_row *row, int64_t values[4])
{
    if (shape->id == SHAPE_RESOURCE) {
        values[0] = whole_number(row->live.amount);
        values[1] = whole_number(row->live.count);
    } else if (shape->kind == TALLY_HEAP) {
        values[0] = whole_number(row->total.count);
        values[1] = whole_number(row->total.amount);
        values[2] = whole_number(row->live.count);
        values[3] = whole_number(row->live.amount);
    } else {
        values[0] = whole_number(round(row->total.count));
        values[1] = whole_number(round(row->total.amount));
    }
}

static void split_fractions(const struct tally_row *row, int64_t *values, size_t type_count)
{
    const double totals[SHAPE_FRACTION_TYPES] = {row->total.count, row->total.amount};
    for (size_t i = 0; i < SHAPE_FRACTION_TYPES; i++) {
        double whole;
        double fraction = modf(totals[i], &whole);
        values[i] = whole_number(whole);
        values[type_count - SHAPE_FRACTION_TYPES + i] =
            whole_number(fraction * SHAPE_FRACTION_UNITS);
    }
}

static bool is_lock(struct shaping *shaping, const struct tally_key *key)
{
    if (key->reason != WIRE_ON_FUTEX)
        return true;
    struct map_entry *known = map_insert(&shaping->lock_stacks, key->futex_stack);
    if (known->value == 0)
        known->value = 1 + catalog_stack_is_lock(shaping->builder.catalog, key->futex_stack);
    return known->value == 2;
}

static void label_wait(struct shaping *shaping, const struct tally_key *key)
{
    static const char *const calls[WIRE_REASON_COUNT] = {
        [WIRE_ON_ACCEPT] = "accept", [WIRE_ON_POLL] = "poll", [WIRE_ON_CHILD] = "child"};
    struct builder *builder = &shaping->builder;
    builder_label(builder, "reason", wire_reason_name(key->reason));
    if (calls[key->reason] != NULL)
        builder_label(builder, "call", calls[key->reason]);
    if (key->detail != 0 && is_lock(shaping, key)) {
        shaping->text.size = 0;
        catalog_put_lock_name(builder->catalog, key->detail, &shaping->text);
        builder_label(builder, "lock", buffer_text(&shaping->text));
    }
}

static void add_row(struct shaping *shaping, const struct tally_row *row)
{
    const struct shape *shape = shaping->extract->shape;
    const struct tally_key *key = &row->key;
    struct builder *builder = &shaping->builder;
    int64_t values[4 + SHAPE_FRACTION_TYPES] = {0};
    fill_values(shape, row, values);
    if (shaping->extract->with_fractions)
        split_fractions(row, values, builder->profile->sample_types.count);
    if ((values[0] | values[1] | values[2] | values[3] | values[4] | values[5]) == 0 ||
        (shape->id == SHAPE_MUTEX && !is_lock(shaping, key)))
        return;
    builder_label_origin(builder, key);
    if (shape->kind == TALLY_HEAP)
        builder_label_number(builder, "bytes", (int64_t)key->detail, NULL);
    else if (shape->kind == TALLY_MUTEX || shape->kind == TALLY_BLOCK)
        label_wait(shaping, key);
    else if (shape->kind == TALLY_WALL)
        builder_label(builder, "state", catalog_text(builder->catalog, key->word));
    builder_add_stack(builder, key->stack, values);
}

/* The fractions that were cut off go to the largest sample, where they matter least. */
static void make_sum_exact(struct profile *profile, int64_t wanted)
{
    int64_t *largest = NULL;
    double sum = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        int64_t *amount = &profile_values(profile, i)[1];
        sum += (double)*amount;
        largest = largest == NULL || *amount > *largest ? amount : largest;
    }
    if (largest != NULL)
        *largest = whole_number((double)*largest + (double)wanted - sum);
}

/* The location without the allocator functions inlined into it; PROFILE_NO_MAPPING if nothing
 * else is left. */
static uint32_t without_allocator(struct profile *profile, uint32_t index)
{
    struct profile_location location = profile->locations.items[index];
    uint32_t inner = location.line_count;
    for (; inner > 0; inner--) {
        uint32_t function = profile->lines.items[location.first_line + inner - 1].function;
        const char *name = profile_text(profile, profile->functions.items[function].name);
        if (runtime_frame_kind(name) == RUNTIME_ALLOCATOR)
            break;
    }
    if (inner == 0 || inner == location.line_count)
        return inner == 0 ? index : PROFILE_NO_MAPPING;
    location.first_line += inner;
    location.line_count -= inner;
    VEC_PUSH(&profile->locations, location);
    return profile->locations.count - 1;
}

static void drop_allocator_frames(struct profile *profile)
{
    struct map replacements = {0};
    VEC_EACH (sample, &profile->samples) {
        for (; sample->frame_count > 0; sample->first_frame++, sample->frame_count--) {
            uint32_t *leaf = &profile->frames.items[sample->first_frame];
            if (map_find(&replacements, *leaf) == NULL)
                map_insert(&replacements, *leaf)->value = without_allocator(profile, *leaf);
            uint32_t replacement = map_find(&replacements, *leaf)->value;
            if (replacement != PROFILE_NO_MAPPING)
                *leaf = replacement;
            if (replacement != PROFILE_NO_MAPPING || sample->frame_count == 1)
                break;
        }
    }
    map_free(&replacements);
}

/* Returns whether the pattern bears on this kind of profile. */
static bool drop_own_frames(struct profile *profile, const struct extract *extract)
{
    enum tally_kind kind = extract->shape->kind;
    if (extract->drop_frames == NULL || kind == TALLY_CPU || kind == TALLY_WALL)
        return false;
    struct pattern *pattern = pattern_compile_whole(extract->drop_frames, NULL);
    if (pattern != NULL)
        profile_prune(profile, pattern, NULL);
    pattern_destroy(pattern);
    return true;
}

struct profile *shape_build(struct catalog *catalog, struct extract *extract)
{
    struct shaping shaping = {.extract = extract};
    builder_init(&shaping.builder, catalog);
    shaping.builder.biases = extract->biases;
    builder_set_executable(&shaping.builder, extract->executable_module);
    describe_types(shaping.builder.profile, extract);
    VEC_EACH (row, &extract->rows)
        add_row(&shaping, row);
    VEC_FREE(&extract->rows);
    struct profile *profile = builder_finish(&shaping.builder);

    if (extract->exact_amount != 0)
        make_sum_exact(profile, extract->exact_amount);
    if (extract->shape->kind == TALLY_HEAP)
        drop_allocator_frames(profile);
    /* Rows of `mutex` may differ in nothing but their waiter. */
    if (drop_own_frames(profile, extract) || extract->shape->id == SHAPE_MUTEX) {
        struct profile *merged = profile_compact(profile);
        profile_destroy(profile);
        profile = merged;
    }
    free(extract->drop_frames);
    map_free(&shaping.lock_stacks);
    buffer_free(&shaping.text);
    return profile;
}
