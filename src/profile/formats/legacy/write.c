#include "profile/formats/write.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "profile/sample_type.h"
#include "profile/unsample.h"

/* Stands for a stack with no address, whose value still has to count. */
#define NOWHERE 1

/* The text formats, as one client protocol or the other wants them. */
struct text_writer {
    const struct profile *profile;
    struct buffer *out;
    bool with_names; /* Go's debug=1: names under each stack, and no memory map. */
    size_t limit;    /* With names: the size of `out` past which stacks are left out. */
};

static int64_t value_at(const struct profile *profile, size_t sample, int index)
{
    int64_t value = index < 0 ? 0 : profile_values(profile, sample)[index];
    return value > 0 ? value : 0; /* These formats have no negative numbers. */
}

static uint64_t address_at(const struct profile *profile, size_t sample, size_t frame)
{
    return profile->locations.items[profile_frames(profile, sample)[frame]].address;
}

static void put_memory_map(const struct profile *profile, struct buffer *out)
{
    VEC_EACH (mapping, &profile->mappings) {
        if (mapping->limit <= mapping->start)
            continue;
        buffer_printf(out, "%08" PRIx64 "-%08" PRIx64 " r-xp %08" PRIx64 " 00:00 0 ",
                      mapping->start, mapping->limit, mapping->offset);
        text_put_printable(out, profile_text(profile, mapping->file));
        buffer_putc(out, '\n');
    }
}

static void put_words(struct buffer *out, const uint64_t *words, size_t count)
{
    buffer_put(out, words, count * sizeof *words);
}

/* Returns the leaf. */
static uint64_t put_cpu_record(const struct profile *profile, size_t sample, uint64_t count,
                               struct buffer *out)
{
    VEC(uint64_t) stack = {0};
    for (size_t i = 0; i < profile->samples.items[sample].frame_count; i++)
        if (address_at(profile, sample, i) != 0)
            VEC_PUSH(&stack, address_at(profile, sample, i) + (stack.count > 0));
    if (stack.count == 0)
        VEC_PUSH(&stack, NOWHERE);
    uint64_t leaf = stack.items[0];
    put_words(out, (uint64_t[]){count, stack.count}, 2);
    put_words(out, stack.items, stack.count);
    VEC_FREE(&stack);
    return leaf;
}

void legacy_write_cpu(const struct profile *profile, struct buffer *out)
{
    uint64_t period_us = profile->period >= 1000 ? profile->period / 1000 : 1;
    uint64_t period_ns = period_us * 1000;
    uint64_t unwritten_ns = period_ns / 2; /* Rounding is carried on, so the total stays right. */
    uint64_t some_leaf = 0;
    size_t records = 0;
    put_words(out, (uint64_t[]){0, 3, 0, period_us, 0}, 5);
    for (size_t i = 0; i < profile->samples.count; i++) {
        unwritten_ns += value_at(profile, i, (int)profile->sample_types.count - 1);
        if (unwritten_ns < period_ns)
            continue;
        some_leaf = put_cpu_record(profile, i, unwritten_ns / period_ns, out);
        unwritten_ns %= period_ns;
        records++;
    }
    /* Clients delete a caller that 31 records in 32 have in common, taking it for a signal
     * handler. Enough records of no weight and no caller keep any from being that common. */
    for (size_t i = 0; records > 0 && i <= records / 16; i++)
        put_words(out, (uint64_t[]){0, 1, some_leaf}, 3);
    put_words(out, (uint64_t[]){0, 1, 0}, 3);
    put_memory_map(profile, out);
}

static void put_labels(const struct text_writer *writer, const struct profile_sample *sample)
{
    const struct profile *profile = writer->profile;
    struct json json = {.out = writer->out};
    buffer_puts(writer->out, "# labels: ");
    json_begin_object(&json, NULL);
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if (label->text != 0)
            json_string(&json, profile_text(profile, label->key),
                        profile_text(profile, label->text));
        else
            json_int(&json, profile_text(profile, label->key), label->number);
    }
    json_end_object(&json);
    buffer_putc(writer->out, '\n');
}

static void put_names(const struct text_writer *writer, const struct profile_location *location)
{
    const struct profile *profile = writer->profile;
    struct buffer *out = writer->out;
    if (location->line_count == 0)
        buffer_printf(out, "#\t0x%" PRIx64 "\n", location->address);
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        const struct profile_function *function = &profile->functions.items[line->function];
        buffer_printf(out, "#\t0x%" PRIx64 "\t", location->address);
        text_put_printable(out, profile_text(profile, function->name));
        if (function->file != 0) {
            buffer_putc(out, '\t');
            text_put_printable(out, profile_text(profile, function->file));
            buffer_printf(out, ":%" PRId32, line->line);
        }
        buffer_putc(out, '\n');
    }
}

/* Ends a record. The text formats hold return addresses, the leaf's too. */
static void put_stack(const struct text_writer *writer, size_t index)
{
    const struct profile *profile = writer->profile;
    const struct profile_sample *sample = &profile->samples.items[index];
    if (writer->with_names && writer->out->size > writer->limit)
        return;
    buffer_puts(writer->out, " @");
    size_t before = writer->out->size;
    for (size_t i = 0; i < sample->frame_count; i++)
        if (address_at(profile, index, i) != 0)
            buffer_printf(writer->out, " 0x%" PRIx64, address_at(profile, index, i) + 1);
    if (writer->out->size == before)
        buffer_printf(writer->out, " 0x%x", NOWHERE + 1);
    buffer_putc(writer->out, '\n');
    if (!writer->with_names)
        return;
    if (sample->label_count > 0)
        put_labels(writer, sample);
    for (size_t i = 0; i < sample->frame_count; i++)
        put_names(writer, &profile->locations.items[profile_frames(profile, index)[i]]);
    buffer_putc(writer->out, '\n');
}

struct ranked_sample {
    int64_t value;
    size_t sample;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_sample *a = left;
    const struct ranked_sample *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->sample, b->sample);
}

/* The samples, largest first. Release with free(). */
static struct ranked_sample *rank(const struct profile *profile, int index)
{
    struct ranked_sample *order = xcalloc(profile->samples.count, sizeof *order);
    for (size_t i = 0; i < profile->samples.count; i++)
        order[i] = (struct ranked_sample){value_at(profile, i, index), i};
    qsort(order, profile->samples.count, sizeof *order, compare_ranked);
    return order;
}

enum { LIVE, ALLOCATED, HEAP_PARTS };

struct heap_columns {
    int objects[HEAP_PARTS], bytes[HEAP_PARTS];
};

static struct heap_amount amount_at(const struct profile *profile, size_t sample,
                                    const struct heap_columns *columns, int part)
{
    struct heap_amount amount = {value_at(profile, sample, columns->objects[part]),
                                 value_at(profile, sample, columns->bytes[part])};
    if (amount.objects == 0 && amount.bytes != 0)
        amount.objects = 1; /* Readers refuse bytes without objects. */
    return amount;
}

static int64_t object_size(const struct profile *profile, size_t index)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[sample->first_label + i];
        if (label->text == 0 && strcmp(profile_text(profile, label->key), "bytes") == 0)
            return label->number;
    }
    return 0;
}

/* The inverse of unsample_heap, where there is one. */
static struct heap_amount resample(struct heap_amount amount, int64_t size, int64_t rate)
{
    if (rate <= 1 || size <= 0)
        return amount;
    double objects =
        round((double)amount.bytes / (double)size / unsample_weight((double)size, rate));
    return (struct heap_amount){profile_value_of(objects),
                                profile_value_of(objects * (double)size)};
}

/* The sampling rate, if clients that unsample by it get the profile's own numbers; else 1. */
static int64_t faithful_rate(const struct profile *profile, const struct heap_columns *columns)
{
    for (size_t i = 0; i < profile->samples.count; i++) {
        for (int part = 0; part < HEAP_PARTS; part++) {
            struct heap_amount amount = amount_at(profile, i, columns, part);
            struct heap_amount again = unsample_heap(
                resample(amount, object_size(profile, i), profile->period), profile->period);
            if (again.objects != amount.objects || again.bytes != amount.bytes)
                return 1;
        }
    }
    return profile->period > 1 && profile->period < INT64_MAX / 2 ? profile->period : 1;
}

static void put_amounts(struct buffer *out, const struct heap_amount amounts[static HEAP_PARTS])
{
    buffer_printf(out, "%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "]", amounts[LIVE].objects,
                  amounts[LIVE].bytes, amounts[ALLOCATED].objects, amounts[ALLOCATED].bytes);
}

static void sampled_amounts(const struct profile *profile, size_t sample,
                            const struct heap_columns *columns, int64_t rate,
                            struct heap_amount amounts[static HEAP_PARTS])
{
    for (int part = 0; part < HEAP_PARTS; part++)
        amounts[part] =
            resample(amount_at(profile, sample, columns, part), object_size(profile, sample), rate);
}

static void put_heap(const struct text_writer *writer, const struct heap_columns *columns,
                     int64_t rate, const char *kind)
{
    const struct profile *profile = writer->profile;
    struct heap_amount totals[HEAP_PARTS] = {0};
    struct heap_amount amounts[HEAP_PARTS];
    for (size_t i = 0; i < profile->samples.count; i++) {
        sampled_amounts(profile, i, columns, rate, amounts);
        for (int part = 0; part < HEAP_PARTS; part++) {
            totals[part].objects = profile_value_sum(totals[part].objects, amounts[part].objects);
            totals[part].bytes = profile_value_sum(totals[part].bytes, amounts[part].bytes);
        }
    }
    buffer_puts(writer->out, "heap profile: ");
    put_amounts(writer->out, totals);
    buffer_printf(writer->out, " @ %s\n", kind);
    struct ranked_sample *order = rank(profile, columns->bytes[LIVE]);
    for (size_t i = 0; i < profile->samples.count; i++) {
        sampled_amounts(profile, order[i].sample, columns, rate, amounts);
        if (amounts[LIVE].objects == 0 && amounts[ALLOCATED].objects == 0)
            continue;
        put_amounts(writer->out, amounts);
        put_stack(writer, order[i].sample);
    }
    if (!writer->with_names) {
        buffer_puts(writer->out, "\nMAPPED_LIBRARIES:\n");
        put_memory_map(profile, writer->out);
    }
    free(order);
}

static void put_live_heap(const struct text_writer *writer)
{
    const struct profile *profile = writer->profile;
    struct heap_columns columns = {
        {sample_type_find(profile, "inuse_objects"), sample_type_find(profile, "alloc_objects")},
        {sample_type_find(profile, "inuse_space"), sample_type_find(profile, "alloc_space")},
    };
    int64_t rate = faithful_rate(profile, &columns);
    char *kind = rate == 1            ? xstrdup("heapprofile")
                 : writer->with_names ? xasprintf("heap/%" PRId64, rate * 2)
                                      : xasprintf("heap_v2/%" PRId64, rate);
    put_heap(writer, &columns, rate, kind);
    free(kind);
}

static void put_growth(const struct text_writer *writer)
{
    int objects = sample_type_find(writer->profile, "objects");
    int bytes = sample_type_find(writer->profile, "space");
    put_heap(writer, &(struct heap_columns){{objects, objects}, {bytes, bytes}}, 1, "growth");
}

static void put_contention_records(const struct text_writer *writer)
{
    const struct profile *profile = writer->profile;
    int contentions = sample_type_find(profile, "contentions");
    struct ranked_sample *order = rank(profile, sample_type_find(profile, "delay"));
    for (size_t i = 0; i < profile->samples.count; i++) {
        int64_t count = value_at(profile, order[i].sample, contentions);
        if (count == 0 && order[i].value == 0)
            continue;
        buffer_printf(writer->out, "%" PRId64 " %" PRId64, order[i].value, count);
        put_stack(writer, order[i].sample);
    }
    free(order);
}

static void put_counts(const struct text_writer *writer, const char *name)
{
    const struct profile *profile = writer->profile;
    struct ranked_sample *order = rank(profile, profile->sample_types.count > 0 ? 0 : -1);
    int64_t total = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        total = profile_value_sum(total, order[i].value);
    text_put_printable(writer->out, name);
    buffer_printf(writer->out, " profile: total %" PRId64 "\n", total);
    for (size_t i = 0; i < profile->samples.count && order[i].value > 0; i++) {
        buffer_printf(writer->out, "%" PRId64, order[i].value);
        put_stack(writer, order[i].sample);
    }
    free(order);
}

void legacy_write_heap(const struct profile *profile, struct buffer *out)
{
    put_live_heap(&(struct text_writer){.profile = profile, .out = out});
}

void legacy_write_growth(const struct profile *profile, struct buffer *out)
{
    put_growth(&(struct text_writer){.profile = profile, .out = out});
}

void legacy_write_contention(const struct profile *profile, uint64_t discarded_samples,
                             struct buffer *out)
{
    buffer_printf(out,
                  "--- contention:\ncycles/second = 1000000000\nsampling period = 1\n"
                  "ms since reset = %" PRId64 "\ndiscarded samples = %" PRIu64 "\n",
                  profile->duration_ns > 0 ? profile->duration_ns / 1000000 : 0, discarded_samples);
    put_contention_records(&(struct text_writer){.profile = profile, .out = out});
    buffer_puts(out, "--- Memory map: ---\n");
    put_memory_map(profile, out);
}

bool legacy_write_debug_text(const struct profile *profile, const char *name, size_t limit,
                             struct buffer *out)
{
    struct text_writer writer = {profile, out, true, limit};
    if (sample_type_find(profile, "inuse_space") >= 0) {
        put_live_heap(&writer);
    } else if (sample_type_find(profile, "space") >= 0) {
        put_growth(&writer);
    } else if (sample_type_find(profile, "delay") >= 0) {
        buffer_printf(out, "--- %s:\ncycles/second=1000000000\nsampling period=1\n",
                      strcmp(name, "mutex") == 0 ? "mutex" : "contention");
        put_contention_records(&writer);
    } else {
        put_counts(&writer, name);
    }
    return out->size <= limit;
}
