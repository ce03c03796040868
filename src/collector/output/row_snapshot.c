#include "collector/output/row_snapshot.h"

#include <string.h>

#include "collector/output/command_line.h"
#include "profile/filter.h"
#include "profile/merge.h"
#include "profile/runtime_frames.h"

struct profile_build {
    struct profile_builder builder;
    const struct row_snapshot *snapshot;
    struct map lock_stacks; /* By stack: 1 if it is not in a lock function, 2 if it is. */
    struct map judged;      /* By stack and reason: the index in `verdicts`, plus 1. */
    VEC(struct lock_verdict) verdicts;
    struct map titles; /* By pid and name: a string of the profile, plus 1. */
    struct buffer text;
};

static void describe_types(struct profile *profile, const struct row_snapshot *snapshot)
{
    const struct profile_kind *kind = snapshot->kind;
    for (size_t i = 0; i < COUNT_OF(kind->types) && kind->types[i][0] != NULL; i++)
        profile_add_sample_type(profile, kind->types[i][0], kind->types[i][1]);
    if (kind->name == NULL)
        profile_add_sample_type(profile, snapshot->name, "count");
    for (size_t i = 0; snapshot->with_fractions && i < FRACTION_TYPES; i++)
        profile_add_sample_type(profile, i == 0 ? "count" : "amount", FRACTION_UNIT_NAME);
    if (kind->default_type != NULL)
        profile->default_sample_type = profile_intern(profile, kind->default_type);
    profile->period_type.type =
        profile_intern(profile, kind->period_type[0] ? kind->period_type[0] : snapshot->name);
    profile->period_type.unit = profile_intern(profile, kind->period_type[1]);
    struct sample_sum sum = {0};
    VEC_EACH (row, &snapshot->rows)
        sample_sum_add(&sum, row->total);
    /* Wall samples come less often when there are many threads. */
    bool has_own_pace = kind->id == KIND_WALL && sum.count > 0;
    profile->period = has_own_pace ? whole_number(sum.amount / sum.count) : snapshot->period;
    /* Thousands of threads wait for 146 years in a few weeks. */
    if (sum.amount > (double)whole_number(INFINITY))
        profile_add_comment(profile, "The totals have outgrown 64 bits, so the largest values read "
                                     "too low. Ask for a window, with -seconds.");
}

/* Go cuts the heap's fractions off; so must we, to give its numbers. */
void row_values(const struct profile_kind *kind, const struct sample_row *row, int64_t values[4])
{
    if (kind->values == VALUES_LIVE) {
        values[0] = whole_number(row->live.amount);
        values[1] = whole_number(row->live.count);
    } else if (kind->values != VALUES_ROUNDED) {
        values[0] = whole_number(row->total.count);
        values[1] = whole_number(row->total.amount);
        values[2] = whole_number(row->live.count);
        values[3] = whole_number(row->live.amount);
    } else {
        values[0] = whole_number(round(row->total.count));
        values[1] = whole_number(round(row->total.amount));
    }
}

static void split_fractions(const struct sample_row *row, int64_t *values, size_t type_count)
{
    const double totals[FRACTION_TYPES] = {row->total.count, row->total.amount};
    for (size_t i = 0; i < FRACTION_TYPES; i++) {
        double whole;
        double fraction = modf(totals[i], &whole);
        values[i] = whole_number(whole);
        values[type_count - FRACTION_TYPES + i] = whole_number(fraction * FRACTION_UNITS);
    }
}

static bool is_lock(struct profile_build *build, const struct sample_key *key)
{
    if (key->reason != WIRE_ON_FUTEX)
        return true;
    struct map_entry *known = map_insert(&build->lock_stacks, key->futex_stack);
    if (known->value == 0)
        known->value = 1 + dictionary_stack_is_lock(build->builder.dictionary, key->futex_stack);
    return known->value == 2;
}

/* What its stack says of a wait in a call that serves for both locks and idleness. */
static struct lock_verdict judge_wait(struct profile_build *build, const struct sample_key *key)
{
    if (build->snapshot->kind->labels != LABELS_WAIT ||
        (key->reason != WIRE_ON_COND && key->reason != WIRE_ON_SEM &&
         key->reason != WIRE_ON_FUTEX && key->reason != WIRE_ON_POLL))
        return (struct lock_verdict){0};
    struct map_entry *known = map_insert(&build->judged, (uint64_t)key->reason << 32 | key->stack);
    if (known->value == 0) {
        VEC_PUSH(&build->verdicts, dictionary_judge_wait(build->builder.dictionary, key->stack,
                                                         key->reason == WIRE_ON_COND));
        known->value = build->verdicts.count;
    }
    return build->verdicts.items[known->value - 1];
}

static void label_wait(struct profile_build *build, const struct sample_key *key)
{
    static const char *const calls[WIRE_REASON_COUNT] = {
        [WIRE_ON_ACCEPT] = "accept", [WIRE_ON_POLL] = "poll", [WIRE_ON_CHILD] = "child"};
    struct profile_builder *builder = &build->builder;
    builder_label(builder, "reason",
                  key->state != 0 ? dictionary_text(builder->dictionary, key->state)
                                  : wire_reason_name(key->reason));
    if (calls[key->reason] != NULL)
        builder_label(builder, "call", calls[key->reason]);
    bool has_address = key->lock != 0 && is_lock(build, key);
    struct lock_verdict verdict = {0};
    if (!has_address || key->reason != WIRE_ON_FUTEX)
        verdict = judge_wait(build, key);
    if (verdict.lock != NULL) {
        builder_label(builder, "lock", verdict.lock);
    } else if (has_address && !verdict.awaits_event) {
        build->text.size = 0;
        dictionary_put_lock_name(builder->dictionary, key->lock, &build->text);
        builder_label(builder, "lock", buffer_text(&build->text));
    }
}

static void label_title(struct profile_build *build, const struct sample_key *key)
{
    struct profile *profile = build->builder.profile;
    struct map_entry *known = map_insert(&build->titles, (uint64_t)key->pid << 32 | key->process);
    if (known->value == 0) {
        char *title = titles_find(build->snapshot->titles, (pid_t)key->pid, key->process);
        char *masked = command_line_masked_text(title != NULL ? title : "");
        known->value = profile_intern(profile, masked) + 1;
        free(masked);
        free(title);
    }
    bool is_wanted = known->value > 1;
    VEC_EACH (label, &build->builder.labels) /* One that the program has set stays. */
        is_wanted = is_wanted && strcmp(profile_text(profile, label->key), "title") != 0;
    if (is_wanted)
        builder_label(&build->builder, "title", profile_text(profile, known->value - 1));
}

static void add_row(struct profile_build *build, const struct sample_row *row)
{
    const struct profile_kind *kind = build->snapshot->kind;
    const struct sample_key *key = &row->key;
    struct profile_builder *builder = &build->builder;
    int64_t values[4 + FRACTION_TYPES] = {0};
    row_values(kind, row, values);
    if (build->snapshot->with_fractions)
        split_fractions(row, values, builder->profile->sample_types.count);
    if ((values[0] | values[1] | values[2] | values[3] | values[4] | values[5]) == 0 ||
        (kind->labels == LABELS_LOCK && !is_lock(build, key)))
        return;
    builder_label_origin(builder, key);
    if (kind->labels == LABELS_BYTES)
        builder_label_number(builder, "bytes", (int64_t)key->size);
    else if (kind->labels == LABELS_LOCK || kind->labels == LABELS_WAIT)
        label_wait(build, key);
    else if (kind->labels == LABELS_STATE)
        builder_label(builder, "state", dictionary_text(builder->dictionary, key->state));
    if (build->snapshot->titles != NULL)
        label_title(build, key);
    if (build->snapshot->numbers_rows)
        builder_label_number(builder, ROW_NUMBER_LABEL, row - build->snapshot->rows.items + 1);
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
static bool drop_own_frames(struct profile *profile, const struct row_snapshot *snapshot)
{
    if (snapshot->drop_frames == NULL || snapshot->kind->flags & KIND_IS_TIME)
        return false;
    struct pattern *pattern = pattern_compile_whole(snapshot->drop_frames, NULL);
    if (pattern != NULL)
        profile_prune(profile, pattern, NULL);
    pattern_destroy(pattern);
    return true;
}

void row_snapshot_drop_allocators(struct profile *profile, const struct row_snapshot *snapshot)
{
    drop_allocator_frames(profile);
    drop_own_frames(profile, snapshot);
}

struct profile *row_snapshot_to_profile(struct dictionary *dictionary,
                                        struct row_snapshot *snapshot)
{
    struct profile_build build = {
        .builder = {profile_create(), dictionary, .biases = snapshot->biases},
        .snapshot = snapshot};
    builder_mapping(&build.builder, snapshot->executable_module);
    describe_types(build.builder.profile, snapshot);
    VEC_EACH (row, &snapshot->rows)
        add_row(&build, row);
    VEC_FREE(&snapshot->rows);
    struct profile *profile = builder_finish(&build.builder);

    if (snapshot->exact_amount != 0)
        make_sum_exact(profile, snapshot->exact_amount);
    if (snapshot->kind->table == KIND_HEAP)
        drop_allocator_frames(profile);
    /* Rows of `mutex` may differ in nothing but their waiter. */
    if (drop_own_frames(profile, snapshot) || snapshot->kind->labels == LABELS_LOCK) {
        struct profile *merged = profile_compact(profile);
        profile_destroy(profile);
        profile = merged;
    }
    free(snapshot->drop_frames);
    map_free(&build.lock_stacks);
    map_free(&build.judged);
    map_free(&build.titles);
    VEC_FREE(&build.verdicts);
    buffer_free(&build.text);
    return profile;
}
