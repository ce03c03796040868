#include "service/push/rollup.h"

#include "base/text.h"
#include "collector/output/row_snapshot.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "collector/output/queries.h"
#include "profile/merge.h"

/* How much of a sample its row keeps. */
enum row_detail { KEEPS_ALL, KEEPS_LABELS, KEEPS_STACK, KEEPS_LEAF, KEEPS_NOTHING };

/* The part of the room up to which new rows of each kind are made. */
#define ROOM_FOR_DETAIL 0.5
#define ROOM_FOR_STACKS 0.75
#define ROOM_FOR_HEAVY_STACKS 0.9
#define ROOM_FOR_LEAVES 0.98
#define HEAVY_SHARE 0.01

/* Every short process brings rows with its pid, which each later answer has to repeat. */
enum { MOST_DETAILED_ROWS = 65536 };

/* About the most that each takes in profile.proto. A frame takes 2 or 3. */
enum { ENTRY_BYTES = 28, VALUE_BYTES = 6, LABEL_BYTES = 12, TWO_BYTE_IDS = (1 << 14) - 1 };

struct rollup {
    struct rollup_limits limits;
    struct profile *sum;
    struct map rows, locations, mappings; /* Indexes in `sum`, by hash. */
    struct map label_sets;                /* Only their hashes. */
    size_t bytes;
    uint32_t other_location; /* Its index + 1. */
};

/* One part on its way in. */
struct rollup_part {
    struct rollup *rollup;
    const struct profile *part;
    uint64_t *location_hashes;
    VEC(uint32_t) frames;
    VEC(struct profile_label) labels;
    VEC(struct profile_line) lines;
};

struct rollup *rollup_create(struct rollup_limits limits)
{
    struct rollup *rollup = xcalloc(1, sizeof *rollup);
    rollup->limits = limits;
    rollup->sum = profile_create();
    return rollup;
}

void rollup_destroy(struct rollup *rollup)
{
    if (rollup == NULL)
        return;
    profile_destroy(rollup->sum);
    map_free(&rollup->rows);
    map_free(&rollup->locations);
    map_free(&rollup->mappings);
    map_free(&rollup->label_sets);
    free(rollup);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct rollup_rank *a = left;
    const struct rollup_rank *b = right;
    return a->share != b->share ? COMPARE(b->share, a->share) : COMPARE(a->sample, b->sample);
}

struct rollup_rank *rollup_rank(const struct profile *profile)
{
    size_t count = profile->samples.count;
    struct rollup_rank *order = xcalloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i].sample = i;
    for (size_t type = 0; type < profile->sample_types.count; type++) {
        const char *unit = profile_text(profile, profile->sample_types.items[type].unit);
        if (strcmp(unit, FRACTION_UNIT_NAME) == 0)
            continue;
        double total = 1;
        for (size_t i = 0; i < count; i++)
            total += fabs((double)profile_values(profile, i)[type]);
        for (size_t i = 0; i < count; i++)
            order[i].share += fabs((double)profile_values(profile, i)[type]) / total;
    }
    qsort(order, count, sizeof *order, heaviest_first);
    return order;
}

bool rollup_label_is_detail(const struct profile *profile, struct profile_label label)
{
    return label.text == 0 || (strcmp(profile_text(profile, label.key), "lock") == 0 &&
                               strncmp(profile_text(profile, label.text), "0x", 2) == 0);
}

static bool keeps_label(const struct profile *part, struct profile_label label,
                        enum row_detail level)
{
    if (level <= KEEPS_LABELS)
        return level == KEEPS_ALL || !rollup_label_is_detail(part, label);
    const char *key = profile_text(part, label.key);
    return level != KEEPS_NOTHING && (strcmp(key, "reason") == 0 || strcmp(key, "state") == 0);
}

static uint64_t mix_text(uint64_t hash, const struct profile *profile, uint32_t string)
{
    return hash_mix(
        hash, hash_bytes(profile_text(profile, string), intern_size(&profile->strings, string)));
}

static uint64_t hash_mapping(const struct profile *part, uint32_t index)
{
    if (index == PROFILE_NO_MAPPING)
        return 0;
    const struct profile_mapping *mapping = &part->mappings.items[index];
    return mix_text(mix_text(hash_mix(0, mapping->start), part, mapping->file), part,
                    mapping->build_id);
}

/* The name tells marks apart, which have no address. */
static uint64_t hash_location(const struct profile *part, const struct profile_location *location)
{
    uint64_t hash = hash_mix(hash_mapping(part, location->mapping), location->address);
    if (location->line_count == 0)
        return hash;
    uint32_t function = part->lines.items[location->first_line].function;
    return mix_text(hash_mix(hash, location->line_count), part,
                    part->functions.items[function].name);
}

/* 0 for none. A sum, so that their order does not matter. */
static uint64_t hash_labels(const struct profile *part, size_t index, enum row_detail level)
{
    const struct profile_sample *sample = &part->samples.items[index];
    uint64_t sum = 0;
    for (size_t i = 0; i < sample->label_count; i++) {
        struct profile_label label = part->labels.items[sample->first_label + i];
        if (keeps_label(part, label, level))
            sum += mix_text(mix_text(hash_mix(0, label.number), part, label.key), part, label.text);
    }
    return sum;
}

static size_t frames_kept(const struct profile *part, size_t sample, enum row_detail level)
{
    size_t count = part->samples.items[sample].frame_count;
    return level < KEEPS_LEAF ? count : level == KEEPS_LEAF && count > 0;
}

static uint64_t hash_stack(const struct rollup_part *adding, size_t sample, enum row_detail level)
{
    uint64_t hash = hash_mix(0, level >= KEEPS_LEAF);
    for (size_t i = 0, count = frames_kept(adding->part, sample, level); i < count; i++)
        hash = hash_mix(hash, adding->location_hashes[profile_frames(adding->part, sample)[i]]);
    return hash;
}

static uint32_t copy_text(struct rollup_part *adding, uint32_t string)
{
    struct profile *sum = adding->rollup->sum;
    size_t known = intern_count(&sum->strings);
    uint32_t copy = profile_intern(sum, profile_text(adding->part, string));
    if (copy == known)
        adding->rollup->bytes += intern_size(&sum->strings, copy) + 3;
    return copy;
}

static uint32_t copy_mapping(struct rollup_part *adding, uint32_t index)
{
    if (index == PROFILE_NO_MAPPING)
        return index;
    struct rollup *rollup = adding->rollup;
    struct map_entry *entry = map_insert(&rollup->mappings, hash_mapping(adding->part, index));
    if (entry->value == 0) {
        struct profile_mapping mapping = adding->part->mappings.items[index];
        mapping.file = copy_text(adding, mapping.file);
        mapping.build_id = copy_text(adding, mapping.build_id);
        entry->value = profile_add_mapping(rollup->sum, mapping) + 1;
        rollup->bytes += (size_t)2 * ENTRY_BYTES;
    }
    return entry->value - 1;
}

static uint32_t copy_location(struct rollup_part *adding, uint32_t index)
{
    struct rollup *rollup = adding->rollup;
    struct map_entry *entry = map_insert(&rollup->locations, adding->location_hashes[index]);
    if (entry->value != 0)
        return entry->value - 1;
    const struct profile_location *location = &adding->part->locations.items[index];
    size_t functions = rollup->sum->functions.count;
    adding->lines.count = 0;
    for (size_t i = 0; i < location->line_count; i++) {
        struct profile_line line = adding->part->lines.items[location->first_line + i];
        struct profile_function function = adding->part->functions.items[line.function];
        function.name = copy_text(adding, function.name);
        function.system_name = copy_text(adding, function.system_name);
        function.file = copy_text(adding, function.file);
        line.function = profile_add_function(rollup->sum, function);
        VEC_PUSH(&adding->lines, line);
    }
    rollup->bytes += (1 + rollup->sum->functions.count - functions) * ENTRY_BYTES +
                     adding->lines.count * (ENTRY_BYTES / 2);
    entry->value =
        1 + profile_add_location(rollup->sum, copy_mapping(adding, location->mapping),
                                 location->address, adding->lines.items, adding->lines.count);
    return entry->value - 1;
}

static uint32_t other_location(struct rollup *rollup)
{
    if (rollup->other_location == 0) {
        struct profile *sum = rollup->sum;
        struct profile_function function = {.name = profile_intern(sum, ROLLUP_OTHER_STACKS)};
        struct profile_line line = {.function = profile_add_function(sum, function)};
        rollup->other_location = profile_add_location(sum, PROFILE_NO_MAPPING, 0, &line, 1) + 1;
    }
    return rollup->other_location - 1;
}

/* Returns the new row, whose values are 0. */
static size_t add_row(struct rollup_part *adding, size_t index, enum row_detail level)
{
    struct rollup *rollup = adding->rollup;
    const struct profile *part = adding->part;
    adding->frames.count = adding->labels.count = 0;
    for (size_t i = 0, count = frames_kept(part, index, level); i < count; i++) {
        uint32_t location = copy_location(adding, profile_frames(part, index)[i]);
        VEC_PUSH(&adding->frames, location);
        rollup->bytes += location < TWO_BYTE_IDS ? 2 : 3;
    }
    if (level >= KEEPS_LEAF)
        VEC_PUSH(&adding->frames, other_location(rollup));
    const struct profile_sample *sample = &part->samples.items[index];
    for (size_t i = 0; i < sample->label_count; i++) {
        struct profile_label label = part->labels.items[sample->first_label + i];
        if (!keeps_label(part, label, level))
            continue;
        label.key = copy_text(adding, label.key);
        label.text = copy_text(adding, label.text);
        label.unit = copy_text(adding, label.unit);
        VEC_PUSH(&adding->labels, label);
    }
    size_t types = part->sample_types.count;
    rollup->bytes += (types + 2) * VALUE_BYTES + adding->labels.count * LABEL_BYTES;
    size_t row = rollup->sum->samples.count;
    profile_add_sample(rollup->sum, adding->frames.items, adding->frames.count,
                       profile_values(part, index), adding->labels.items, adding->labels.count);
    memset(profile_values(rollup->sum, row), 0, types * sizeof(int64_t));
    return row;
}

static double part_of(size_t used, size_t limit)
{
    return limit != 0 ? (double)used / (double)limit : 0;
}

static bool has_room(const struct rollup *rollup, enum row_detail level, double share,
                     uint64_t labels)
{
    const struct rollup_limits *limits = &rollup->limits;
    size_t rows = rollup->sum->samples.count;
    double used = fmax(part_of(rows, limits->rows), part_of(rollup->bytes, limits->bytes));
    if (level >= KEEPS_LEAF)
        return level == KEEPS_NOTHING || used < ROOM_FOR_LEAVES;
    if (level != KEEPS_STACK && part_of(rollup->label_sets.count, limits->label_sets) >= 1 &&
        map_find(&rollup->label_sets, labels) == NULL)
        return false;
    if (level == KEEPS_ALL)
        return used < ROOM_FOR_DETAIL && rows < MOST_DETAILED_ROWS;
    return used < (share >= HEAVY_SHARE ? ROOM_FOR_HEAVY_STACKS : ROOM_FOR_STACKS);
}

static size_t find_row(struct rollup_part *adding, struct rollup_rank ranked)
{
    struct rollup *rollup = adding->rollup;
    for (enum row_detail level = KEEPS_ALL;; level++) {
        uint64_t labels = hash_labels(adding->part, ranked.sample, level);
        uint64_t hash = hash_mix(hash_stack(adding, ranked.sample, level), labels);
        const struct map_entry *known = map_find(&rollup->rows, hash);
        if (known != NULL)
            return known->value;
        if (!has_room(rollup, level, ranked.share, labels))
            continue;
        if (level < KEEPS_STACK && rollup->limits.label_sets != 0)
            map_insert(&rollup->label_sets, labels);
        size_t row = add_row(adding, ranked.sample, level);
        map_insert(&rollup->rows, hash)->value = row;
        return row;
    }
}

static void add_values(int64_t *sums, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(sums[i], values[i], &sums[i]))
            sums[i] = values[i] > 0 ? INT64_MAX : INT64_MIN;
}

static void begin_part(struct rollup_part *adding)
{
    const struct profile *part = adding->part;
    struct profile *sum = adding->rollup->sum;
    for (size_t type = 0; type < part->sample_types.count; type++) {
        const char *name = profile_text(part, part->sample_types.items[type].type);
        if (type == sum->sample_types.count)
            profile_add_sample_type(sum, name,
                                    profile_text(part, part->sample_types.items[type].unit));
        bool is_replaced = text_starts_with(name, "inuse_");
        for (size_t row = 0; is_replaced && row < sum->samples.count; row++)
            profile_values(sum, row)[type] = 0;
    }
    if (part->mappings.count > 0)
        copy_mapping(adding, 0); /* The executable comes first. */
    adding->location_hashes = xcalloc(part->locations.count, sizeof *adding->location_hashes);
    for (size_t i = 0; i < part->locations.count; i++)
        adding->location_hashes[i] = hash_location(part, &part->locations.items[i]);
}

static void copy_header(struct profile *to, const struct profile *from)
{
    to->period_type.type = profile_intern(to, profile_text(from, from->period_type.type));
    to->period_type.unit = profile_intern(to, profile_text(from, from->period_type.unit));
    to->default_sample_type = profile_intern(to, profile_text(from, from->default_sample_type));
    to->period = from->period;
    to->time_ns = from->time_ns;
    to->duration_ns = from->duration_ns;
    VEC_EACH (comment, &from->comments)
        profile_add_comment(to, profile_text(from, *comment));
}

struct profile *rollup_add(struct rollup *rollup, struct profile *part)
{
    struct rollup_part adding = {.rollup = rollup, .part = part};
    begin_part(&adding);
    struct rollup_rank *order = rollup_rank(part);
    for (size_t i = 0; i < part->samples.count; i++) {
        size_t row = find_row(&adding, order[i]);
        add_values(profile_values(rollup->sum, row), profile_values(part, order[i].sample),
                   part->sample_types.count);
    }
    free(order);
    free(adding.location_hashes);
    VEC_FREE(&adding.frames);
    VEC_FREE(&adding.labels);
    VEC_FREE(&adding.lines);

    struct profile *whole = profile_copy(rollup->sum);
    copy_header(whole, part);
    profile_destroy(part);
    if (rollup->other_location != 0)
        profile_add_comment(whole, "There was no room for every stack, so the lightest and latest "
                                   "are under " ROLLUP_OTHER_STACKS ". Totals are unchanged.");
    return whole;
}

struct profile *rollup_fit(struct profile *profile, struct rollup_limits limits)
{
    struct rollup *rollup = rollup_create(limits);
    profile = rollup_add(rollup, profile);
    rollup_destroy(rollup);
    return profile;
}
