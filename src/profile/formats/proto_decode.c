/* Fields may come in any order and refer to each other, so a first pass notes where each kind
 * lies, and the kinds are then decoded in the order of their dependencies. */
#include "profile/formats/proto.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/varint.h"
#include "profile/formats/proto_fields.h"

#define NO_INDEX UINT32_MAX
#define HOT static inline __attribute__((always_inline))

enum { DENSE_STEP = 1024 };

struct proto_cursor {
    const uint8_t *at, *end;
};

struct field {
    uint64_t number, value;
    enum proto_wire_type type;
    struct proto_cursor body; /* For WIRE_BYTES. */
};

/* From a file's ids to indexes. Nearly every file has small ids, which need no hashing. */
struct id_table {
    VEC(uint32_t) dense; /* By id, with NO_INDEX in the gaps. */
    struct map sparse;
};

struct decoder {
    struct profile *profile;
    struct error *err;
    bool failed;
    const uint8_t *start, *end;
    struct proto_cursor
        spans[PROFILE_DOC_URL + 1]; /* From the first field of a kind to its last. */
    size_t counts[PROFILE_DOC_URL + 1];
    size_t sample_bytes;
    size_t dense_limit;           /* Keeps the dense tables in proportion to the input. */
    VEC(struct intern_key) texts; /* Strings and functions are gathered, and added together. */
    VEC(struct profile_function) new_functions;
    VEC(uint64_t) new_function_ids;
    VEC(uint32_t) strings;
    struct id_table mappings, functions, locations;
};

/* Keeps the first fault, since later ones follow from it. Evaluates to false. */
#define FAIL(decoder, ...)                                                                         \
    ((decoder)->failed ? false : ((decoder)->failed = true, error_set((decoder)->err, __VA_ARGS__)))

static __attribute__((noinline)) bool fail_at(struct decoder *decoder, const uint8_t *at,
                                              const char *fault)
{
    return FAIL(decoder, "%s at byte %td", fault, at - decoder->start);
}

HOT bool read_varint(struct proto_cursor *cursor, uint64_t *value)
{
    const uint8_t *at = cursor->at;
    uint64_t result = 0;
    if (at < cursor->end && *at < 0x80) {
        *value = *cursor->at++;
        return true;
    }
    for (unsigned shift = 0; shift < 64 && at < cursor->end; shift += 7) {
        uint8_t byte = *at++;
        result |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            cursor->at = at;
            *value = result;
            return true;
        }
    }
    return false;
}

/* False at the end of the message, or on a fault. */
HOT bool next_field(struct decoder *decoder, struct proto_cursor *cursor, struct field *field)
{
    static const char cut[] = "the data is cut short (a truncated file), or damaged,";
    const uint8_t *start = cursor->at;
    uint64_t tag = 0;
    *field = (struct field){0};
    if (start == cursor->end || decoder->failed)
        return false;
    if (!read_varint(cursor, &tag))
        return fail_at(decoder, start, cut);
    field->number = tag >> 3;
    field->type = tag & 7;
    if (field->number == 0)
        return fail_at(decoder, start, "a damaged field");
    if (field->type == PROTO_VARINT)
        return read_varint(cursor, &field->value) || fail_at(decoder, start, cut);

    uint64_t size = field->type == PROTO_FIXED64 ? 8 : 4;
    if (field->type == PROTO_BYTES && !read_varint(cursor, &size))
        return fail_at(decoder, start, cut);
    if (field->type != PROTO_BYTES && field->type != PROTO_FIXED64 && field->type != PROTO_FIXED32)
        return fail_at(decoder, start, "a damaged field");
    if (size > (uint64_t)(cursor->end - cursor->at))
        return fail_at(decoder, start, cut);
    field->body = (struct proto_cursor){cursor->at, cursor->at + size};
    cursor->at += size;
    return true;
}

HOT bool expect_type(struct decoder *decoder, const struct field *field, enum proto_wire_type type)
{
    return field->type == type ||
           FAIL(decoder, "a field numbered %" PRIu64 " has the wrong type", field->number);
}

/* Writers put fields in the order of their numbers. Takes the integers numbered below `count`
 * for as long as that holds, and leaves all else, faults included, to next_field. */
HOT void read_ordered(struct proto_cursor *cursor, uint64_t *values, size_t count)
{
#pragma GCC unroll 8
    for (size_t number = 1; number < count; number++) {
        if (cursor->at == cursor->end || *cursor->at != (number << 3 | PROTO_VARINT))
            continue;
        struct proto_cursor rest = {cursor->at + 1, cursor->end};
        if (read_varint(&rest, &values[number]))
            *cursor = rest;
    }
}

/* Reads a message of integers into `values`, indexed by field number. */
HOT void read_integers(struct decoder *decoder, const struct field *message, uint64_t *values,
                       size_t count)
{
    struct proto_cursor cursor = message->body;
    struct field field;
    if (!expect_type(decoder, message, PROTO_BYTES))
        return;
    read_ordered(&cursor, values, count);
    while (next_field(decoder, &cursor, &field))
        if (field.number < count && expect_type(decoder, &field, PROTO_VARINT))
            values[field.number] = field.value;
}

/* Takes the next of a repeated integer's values, whether the field is packed or not. */
HOT bool next_integer(struct decoder *decoder, struct field *field, uint64_t *value)
{
    if (field->type == PROTO_VARINT) {
        *value = field->value;
        field->type = PROTO_BYTES;
        return true;
    }
    if (!expect_type(decoder, field, PROTO_BYTES) || field->body.at == field->body.end)
        return false;
    return read_varint(&field->body, value) || fail_at(decoder, field->body.at, "a damaged number");
}

HOT uint32_t string_at(struct decoder *decoder, uint64_t index)
{
    if (index < decoder->strings.count)
        return decoder->strings.items[index];
    FAIL(decoder, "string %" PRIu64 " is missing: the table has %zu (a truncated file?)", index,
         decoder->strings.count);
    return 0;
}

HOT uint32_t id_find(const struct id_table *table, uint64_t id)
{
    if (id < table->dense.count)
        return table->dense.items[id];
    const struct map_entry *entry = map_find(&table->sparse, id);
    return entry ? entry->value : NO_INDEX;
}

static void extend_dense(struct id_table *table, size_t count)
{
    size_t extra = count - table->dense.count;
    VEC_RESERVE(&table->dense, extra);
    memset(table->dense.items + table->dense.count, 0xff, extra * sizeof *table->dense.items);
    table->dense.count = count;
}

HOT void id_add(struct decoder *decoder, struct id_table *table, const char *kind, uint64_t id,
                uint32_t index)
{
    if (id >= table->dense.count && id < decoder->dense_limit)
        extend_dense(table, MIN(id + DENSE_STEP, decoder->dense_limit));
    if (id == 0)
        FAIL(decoder, "a %s has the reserved id 0", kind);
    else if (id_find(table, id) != NO_INDEX)
        FAIL(decoder, "two %ss have the id %" PRIu64, kind, id);
    else if (id < table->dense.count)
        table->dense.items[id] = index;
    else
        map_insert(&table->sparse, id)->value = index;
}

static void id_table_free(struct id_table *table)
{
    VEC_FREE(&table->dense);
    map_free(&table->sparse);
}

/* The rest of Sonde holds C strings, so a zero byte is spelled out. */
static struct intern_key spell_zeros(struct profile *profile, struct proto_cursor text)
{
    struct buffer spelled = {0};
    for (; text.at < text.end; text.at++) {
        if (*text.at == 0)
            buffer_puts(&spelled, "\\x00");
        else
            buffer_putc(&spelled, (char)*text.at);
    }
    uint32_t string = profile_intern(profile, buffer_text(&spelled));
    buffer_free(&spelled);
    return profile->strings.keys.items[string];
}

static void decode_string(struct decoder *decoder, struct field *field)
{
    if (!expect_type(decoder, field, PROTO_BYTES))
        return;
    size_t size = field->body.end - field->body.at;
    if (decoder->texts.count == 0 && size != 0)
        FAIL(decoder, "the first string of the table is not empty");
    else if (memchr(field->body.at, 0, size))
        VEC_PUSH(&decoder->texts, spell_zeros(decoder->profile, field->body));
    else
        VEC_PUSH(&decoder->texts, {.data = field->body.at, .size = size});
}

static struct profile_value_type decode_value_type(struct decoder *decoder, struct field *field)
{
    uint64_t values[VALUE_TYPE_UNIT + 1] = {0};
    read_integers(decoder, field, values, COUNT_OF(values));
    return (struct profile_value_type){string_at(decoder, values[VALUE_TYPE_TYPE]),
                                       string_at(decoder, values[VALUE_TYPE_UNIT])};
}

static void decode_mapping(struct decoder *decoder, struct field *field)
{
    uint64_t values[MAPPING_HAS_INLINE_FRAMES + 1] = {0};
    read_integers(decoder, field, values, COUNT_OF(values));
    struct profile_mapping mapping = {
        .start = values[MAPPING_START],
        .limit = values[MAPPING_LIMIT],
        .offset = values[MAPPING_OFFSET],
        .file = string_at(decoder, values[MAPPING_FILE]),
        .build_id = string_at(decoder, values[MAPPING_BUILD_ID]),
        .has_functions = values[MAPPING_HAS_FUNCTIONS],
        .has_filenames = values[MAPPING_HAS_FILENAMES],
        .has_line_numbers = values[MAPPING_HAS_LINE_NUMBERS],
        .has_inline_frames = values[MAPPING_HAS_INLINE_FRAMES],
    };
    id_add(decoder, &decoder->mappings, "mapping", values[MAPPING_ID],
           profile_add_mapping(decoder->profile, mapping));
}

static void decode_function(struct decoder *decoder, struct field *field)
{
    uint64_t values[FUNCTION_START_LINE + 1] = {0};
    read_integers(decoder, field, values, COUNT_OF(values));
    struct profile_function function = {
        .name = string_at(decoder, values[FUNCTION_NAME]),
        .system_name = string_at(decoder, values[FUNCTION_SYSTEM_NAME]),
        .file = string_at(decoder, values[FUNCTION_FILE]),
        .start_line = (int32_t)values[FUNCTION_START_LINE],
    };
    VEC_PUSH(&decoder->new_functions, function);
    VEC_PUSH(&decoder->new_function_ids, values[FUNCTION_ID]);
}

HOT void decode_line(struct decoder *decoder, struct field *field)
{
    uint64_t values[LINE_COLUMN + 1] = {0};
    read_integers(decoder, field, values, COUNT_OF(values));
    uint32_t function = id_find(&decoder->functions, values[LINE_FUNCTION]);
    if (function == NO_INDEX)
        FAIL(decoder, "a location refers to function %" PRIu64 ", which is missing",
             values[LINE_FUNCTION]);
    VEC_PUSH(&decoder->profile->lines,
             {function, (int32_t)values[LINE_LINE], (int32_t)values[LINE_COLUMN]});
}

static void decode_location(struct decoder *decoder, struct field *message)
{
    struct profile *profile = decoder->profile;
    uint64_t values[LOCATION_IS_FOLDED + 1] = {0};
    uint32_t first_line = profile->lines.count;
    struct field field;
    expect_type(decoder, message, PROTO_BYTES);
    struct proto_cursor cursor = message->body;
    read_ordered(&cursor, values, LOCATION_LINE);
    while (next_field(decoder, &cursor, &field)) {
        if (field.number == LOCATION_LINE)
            decode_line(decoder, &field);
        else if (field.number < COUNT_OF(values) && expect_type(decoder, &field, PROTO_VARINT))
            values[field.number] = field.value;
    }
    /* Like pprof, take an unknown mapping for none. */
    uint32_t mapping = id_find(&decoder->mappings, values[LOCATION_MAPPING]);
    id_add(decoder, &decoder->locations, "location", values[LOCATION_ID], profile->locations.count);
    VEC_PUSH(&profile->locations, {.address = values[LOCATION_ADDRESS],
                                   .mapping = mapping == NO_INDEX ? PROFILE_NO_MAPPING : mapping,
                                   .first_line = first_line,
                                   .line_count = profile->lines.count - first_line,
                                   .is_folded = values[LOCATION_IS_FOLDED]});
}

HOT void decode_label(struct decoder *decoder, struct field *field)
{
    uint64_t values[LABEL_UNIT + 1] = {0};
    read_integers(decoder, field, values, COUNT_OF(values));
    struct profile_label label = {.key = string_at(decoder, values[LABEL_KEY]),
                                  .text = string_at(decoder, values[LABEL_TEXT])};
    if (values[LABEL_TEXT] == 0) {
        label.number = (int64_t)values[LABEL_NUMBER];
        label.unit = string_at(decoder, values[LABEL_UNIT]);
    }
    if (label.text != 0 || label.number != 0 || label.unit != 0)
        VEC_PUSH(&decoder->profile->labels, label);
}

/* Takes a whole packed list of known ids of up to four bytes, or else nothing, and returns the end
 * of the frames. The ids are all read before any is looked up, so their cache misses overlap. */
HOT uint32_t *read_usual_frames(const struct decoder *decoder, struct proto_cursor *list,
                                uint32_t *frames)
{
    const uint32_t *dense = decoder->locations.dense.items;
    size_t count = decoder->locations.dense.count;
    const uint8_t *at = list->at;
    uint32_t *end = frames;
    if (decoder->end - list->end < (ptrdiff_t)sizeof(uint32_t))
        return frames;
    while (at < list->end) {
        uint32_t id;
        size_t size = varint_peek_short(at, &id);
        if (size == 0 || id >= count)
            return frames;
        __builtin_prefetch(&dense[id]);
        *end++ = id;
        at += size;
    }
    if (at != list->end)
        return frames;
    for (uint32_t *frame = frames; frame < end; frame++) {
        *frame = dense[*frame];
        if (*frame == NO_INDEX)
            return frames;
    }
    list->at = at;
    return end;
}

/* Room for the frames was reserved: each takes at least a byte of its sample. */
HOT void decode_frames(struct decoder *decoder, struct field *field)
{
    struct profile *profile = decoder->profile;
    uint32_t *frame = profile->frames.items + profile->frames.count;
    uint64_t id = 0;
    if (field->type == PROTO_BYTES)
        frame = read_usual_frames(decoder, &field->body, frame);
    while (next_integer(decoder, field, &id)) {
        uint32_t location = id_find(&decoder->locations, id);
        if (location == NO_INDEX) {
            FAIL(decoder, "a sample refers to location %" PRIu64 ", which is missing", id);
            break;
        }
        *frame++ = location;
    }
    profile->frames.count = frame - profile->frames.items;
}

static void decode_sample(struct decoder *decoder, struct field *message)
{
    struct profile *profile = decoder->profile;
    struct profile_sample sample = {.first_frame = profile->frames.count,
                                    .first_label = profile->labels.count};
    size_t first_value = profile->values.count;
    struct proto_cursor cursor = message->body;
    struct field field;
    uint64_t value = 0;
    expect_type(decoder, message, PROTO_BYTES);
    while (next_field(decoder, &cursor, &field)) {
        if (field.number == SAMPLE_LOCATION)
            decode_frames(decoder, &field);
        else if (field.number == SAMPLE_LABEL)
            decode_label(decoder, &field);
        else if (field.number == SAMPLE_VALUE)
            while (next_integer(decoder, &field, &value))
                VEC_PUSH(&profile->values, (int64_t)value);
    }
    size_t value_count = profile->values.count - first_value;
    if (value_count != profile->sample_types.count)
        FAIL(decoder, "sample %zu has %zu values for %zu sample types", profile->samples.count + 1,
             value_count, profile->sample_types.count);
    sample.frame_count = profile->frames.count - sample.first_frame;
    sample.label_count = profile->labels.count - sample.first_label;
    VEC_PUSH(&profile->samples, sample);
}

static uint64_t integer_of(struct decoder *decoder, const struct field *field)
{
    return expect_type(decoder, field, PROTO_VARINT) ? field->value : 0;
}

static void decode_header_field(struct decoder *decoder, struct field *field)
{
    struct profile *profile = decoder->profile;
    uint64_t value = 0;
    switch (field->number) {
    case PROFILE_SAMPLE_TYPE:
        VEC_PUSH(&profile->sample_types, decode_value_type(decoder, field));
        break;
    case PROFILE_PERIOD_TYPE:
        profile->period_type = decode_value_type(decoder, field);
        break;
    case PROFILE_DROP_FRAMES:
        profile->drop_frames = string_at(decoder, integer_of(decoder, field));
        break;
    case PROFILE_KEEP_FRAMES:
        profile->keep_frames = string_at(decoder, integer_of(decoder, field));
        break;
    case PROFILE_DEFAULT_SAMPLE_TYPE:
        profile->default_sample_type = string_at(decoder, integer_of(decoder, field));
        break;
    case PROFILE_DOC_URL:
        profile->doc_url = string_at(decoder, integer_of(decoder, field));
        break;
    case PROFILE_TIME:
        if (profile->time_ns != 0)
            FAIL(decoder, "several profiles are concatenated; name each as a source instead");
        profile->time_ns = (int64_t)integer_of(decoder, field);
        break;
    case PROFILE_DURATION:
        profile->duration_ns = (int64_t)integer_of(decoder, field);
        break;
    case PROFILE_PERIOD:
        profile->period = (int64_t)integer_of(decoder, field);
        break;
    default:
        while (next_integer(decoder, field, &value))
            VEC_PUSH(&profile->comments, string_at(decoder, value));
    }
}

static void find_spans(struct decoder *decoder, struct proto_cursor cursor)
{
    struct field field;
    for (const uint8_t *at = cursor.at; next_field(decoder, &cursor, &field); at = cursor.at) {
        if (field.number >= COUNT_OF(decoder->spans))
            continue;
        struct proto_cursor *span = &decoder->spans[field.number];
        span->at = span->at ? span->at : at;
        span->end = cursor.at;
        decoder->counts[field.number]++;
        if (field.number == PROFILE_SAMPLE)
            decoder->sample_bytes += cursor.at - at;
    }
}

HOT void decode_each(struct decoder *decoder, unsigned number,
                     void (*decode)(struct decoder *, struct field *))
{
    struct proto_cursor cursor = decoder->spans[number];
    struct field field;
    while (next_field(decoder, &cursor, &field))
        if (field.number == number)
            decode(decoder, &field);
}

static void decode_strings(struct decoder *decoder)
{
    VEC_RESERVE(&decoder->texts, decoder->counts[PROFILE_STRING]);
    decode_each(decoder, PROFILE_STRING, decode_string);
    if (decoder->texts.count == 0)
        FAIL(decoder, "the string table is missing (a truncated file?)");
    VEC_RESERVE(&decoder->strings, decoder->texts.count);
    decoder->strings.count = decoder->texts.count;
    intern_add_many(&decoder->profile->strings, decoder->texts.items, decoder->texts.count,
                    decoder->strings.items);
    VEC_FREE(&decoder->texts);
}

static void decode_functions(struct decoder *decoder)
{
    VEC_RESERVE(&decoder->new_functions, decoder->counts[PROFILE_FUNCTION]);
    VEC_RESERVE(&decoder->new_function_ids, decoder->counts[PROFILE_FUNCTION]);
    decode_each(decoder, PROFILE_FUNCTION, decode_function);
    size_t count = decoder->new_functions.count;
    uint32_t *indexes = xcalloc(count, sizeof *indexes);
    profile_add_functions(decoder->profile, decoder->new_functions.items, count, indexes);
    for (size_t i = 0; i < count; i++)
        id_add(decoder, &decoder->functions, "function", decoder->new_function_ids.items[i],
               indexes[i]);
    free(indexes);
    VEC_FREE(&decoder->new_functions);
    VEC_FREE(&decoder->new_function_ids);
}

static void decode_profile(struct decoder *decoder)
{
    struct profile *profile = decoder->profile;
    decode_strings(decoder);
    decode_each(decoder, PROFILE_SAMPLE_TYPE, decode_header_field);
    for (unsigned number = PROFILE_DROP_FRAMES; number <= PROFILE_DOC_URL; number++)
        decode_each(decoder, number, decode_header_field);
    if (profile->sample_types.count == 0)
        FAIL(decoder, "there are no sample types");
    decode_each(decoder, PROFILE_MAPPING, decode_mapping);
    decode_functions(decoder);
    VEC_RESERVE(&profile->locations, decoder->counts[PROFILE_LOCATION]);
    decode_each(decoder, PROFILE_LOCATION, decode_location);
    if (decoder->failed)
        return;
    VEC_RESERVE(&profile->samples, decoder->counts[PROFILE_SAMPLE]);
    VEC_RESERVE(&profile->frames, decoder->sample_bytes);
    decode_each(decoder, PROFILE_SAMPLE, decode_sample);
    profile->frames.capacity = profile->frames.count + 1;
    profile->frames.items =
        xreallocarray(profile->frames.items, profile->frames.capacity, sizeof(uint32_t));
}

static bool has_right_type(uint64_t number, uint64_t type)
{
    if (number == PROFILE_COMMENT)
        return type == PROTO_BYTES || type == PROTO_VARINT;
    return type ==
           (number <= PROFILE_STRING || number == PROFILE_PERIOD_TYPE ? PROTO_BYTES : PROTO_VARINT);
}

bool proto_may_start(const void *data, size_t size)
{
    struct decoder decoder = {.start = data};
    struct proto_cursor cursor = {data, decoder.start + size};
    struct proto_cursor last = cursor;
    struct field field;
    size_t known = 0;
    for (; next_field(&decoder, &cursor, &field); last = cursor) {
        if (field.number <= PROFILE_DOC_URL && !has_right_type(field.number, field.type))
            return false;
        known += field.number <= PROFILE_DOC_URL;
    }
    /* The field that stopped the walk must be one that the cut went through. */
    uint64_t tag = 0;
    bool is_at_end = last.end - last.at < 20;
    return known > 0 && (is_at_end || (read_varint(&last, &tag) && tag >> 3 != 0 &&
                                       tag >> 3 <= PROFILE_DOC_URL && (tag & 7) == PROTO_BYTES));
}

struct profile *proto_decode(const void *data, size_t size, struct error *err)
{
    if (size == 0 || size > UINT32_MAX) {
        error_set(err, "profile.proto data of %zu bytes cannot be read", size);
        return NULL;
    }
    struct decoder decoder = {
        .profile = profile_create(), .err = err, .start = data, .dense_limit = size / 2};
    decoder.end = decoder.start + size;
    find_spans(&decoder, (struct proto_cursor){decoder.start, decoder.end});
    decode_profile(&decoder);
    VEC_FREE(&decoder.strings);
    id_table_free(&decoder.mappings);
    id_table_free(&decoder.functions);
    id_table_free(&decoder.locations);
    if (!decoder.failed)
        return decoder.profile;
    profile_destroy(decoder.profile);
    error_prefix(err, "bad profile.proto");
    return NULL;
}
