#include "profile/formats/proto.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/varint.h"
#include "profile/formats/gzip.h"
#include "profile/formats/proto_fields.h"

/* Zero is every field's default, and is left out. */
static inline void put_integer(struct buffer *out, unsigned field, uint64_t value)
{
    if (value == 0)
        return;
    char *at = buffer_reserve(out, 1 + VARINT_MAX_SIZE);
    *at = (char)(field << 3 | PROTO_VARINT);
    out->size = varint_write(at + 1, value) - out->data;
}

/* Starts a nested field with one byte for its length, which is enough for most. */
static inline size_t begin(struct buffer *out, unsigned field)
{
    *buffer_reserve(out, 2) = (char)(field << 3 | PROTO_BYTES);
    out->size += 2;
    return out->size;
}

static inline void end(struct buffer *out, size_t start)
{
    size_t size = out->size - start;
    if (size < 0x80) {
        out->data[start - 1] = (char)size;
        return;
    }
    char length[VARINT_MAX_SIZE];
    size_t extra = varint_write(length, size) - length - 1;
    buffer_reserve(out, extra);
    memmove(out->data + start + extra, out->data + start, size);
    memcpy(out->data + start - 1, length, extra + 1);
    out->size += extra;
}

static void put_value_type(struct buffer *out, unsigned field, struct profile_value_type type)
{
    size_t start = begin(out, field);
    put_integer(out, VALUE_TYPE_TYPE, type.type);
    put_integer(out, VALUE_TYPE_UNIT, type.unit);
    end(out, start);
}

static void put_label(struct buffer *out, const struct profile_label *label)
{
    size_t start = begin(out, SAMPLE_LABEL);
    put_integer(out, LABEL_KEY, label->key);
    put_integer(out, LABEL_TEXT, label->text);
    if (label->text == 0) {
        put_integer(out, LABEL_NUMBER, label->number);
        put_integer(out, LABEL_UNIT, label->unit);
    }
    end(out, start);
}

static void put_sample(struct buffer *out, const struct profile *profile, size_t index)
{
    const struct profile_sample *sample = &profile->samples.items[index];
    size_t start = begin(out, PROFILE_SAMPLE);
    if (sample->frame_count > 0) {
        const uint32_t *frames = profile_frames(profile, index);
        size_t list = begin(out, SAMPLE_LOCATION);
        char *at = buffer_reserve(out, (size_t)sample->frame_count * VARINT_MAX_SIZE);
        for (size_t i = 0, count = sample->frame_count; i < count; i++)
            at = varint_write_short(at, frames[i] + 1);
        out->size = at - out->data;
        end(out, list);
    }
    size_t list = begin(out, SAMPLE_VALUE);
    for (size_t i = 0; i < profile->sample_types.count; i++)
        varint_put(out, profile_values(profile, index)[i]);
    end(out, list);
    for (size_t i = 0; i < sample->label_count; i++)
        put_label(out, &profile->labels.items[sample->first_label + i]);
    end(out, start);
}

static void put_mapping(struct buffer *out, const struct profile_mapping *mapping, size_t id)
{
    size_t start = begin(out, PROFILE_MAPPING);
    put_integer(out, MAPPING_ID, id);
    put_integer(out, MAPPING_START, mapping->start);
    put_integer(out, MAPPING_LIMIT, mapping->limit);
    put_integer(out, MAPPING_OFFSET, mapping->offset);
    put_integer(out, MAPPING_FILE, mapping->file);
    put_integer(out, MAPPING_BUILD_ID, mapping->build_id);
    put_integer(out, MAPPING_HAS_FUNCTIONS, mapping->has_functions);
    put_integer(out, MAPPING_HAS_FILENAMES, mapping->has_filenames);
    put_integer(out, MAPPING_HAS_LINE_NUMBERS, mapping->has_line_numbers);
    put_integer(out, MAPPING_HAS_INLINE_FRAMES, mapping->has_inline_frames);
    end(out, start);
}

static void put_location(struct buffer *out, const struct profile *profile, size_t index)
{
    const struct profile_location *location = &profile->locations.items[index];
    size_t start = begin(out, PROFILE_LOCATION);
    put_integer(out, LOCATION_ID, index + 1);
    if (location->mapping != PROFILE_NO_MAPPING)
        put_integer(out, LOCATION_MAPPING, location->mapping + 1);
    put_integer(out, LOCATION_ADDRESS, location->address);
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        size_t line_start = begin(out, LOCATION_LINE);
        put_integer(out, LINE_FUNCTION, line->function + 1);
        put_integer(out, LINE_LINE, line->line);
        put_integer(out, LINE_COLUMN, line->column);
        end(out, line_start);
    }
    put_integer(out, LOCATION_IS_FOLDED, location->is_folded);
    end(out, start);
}

static void put_function(struct buffer *out, const struct profile_function *function, size_t id)
{
    size_t start = begin(out, PROFILE_FUNCTION);
    put_integer(out, FUNCTION_ID, id);
    put_integer(out, FUNCTION_NAME, function->name);
    put_integer(out, FUNCTION_SYSTEM_NAME, function->system_name);
    put_integer(out, FUNCTION_FILE, function->file);
    put_integer(out, FUNCTION_START_LINE, function->start_line);
    end(out, start);
}

static void put_header(struct buffer *out, const struct profile *profile)
{
    VEC_EACH (type, &profile->sample_types)
        put_value_type(out, PROFILE_SAMPLE_TYPE, *type);
    put_integer(out, PROFILE_DROP_FRAMES, profile->drop_frames);
    put_integer(out, PROFILE_KEEP_FRAMES, profile->keep_frames);
    put_integer(out, PROFILE_TIME, profile->time_ns);
    put_integer(out, PROFILE_DURATION, profile->duration_ns);
    if (profile->period_type.type != 0 || profile->period_type.unit != 0)
        put_value_type(out, PROFILE_PERIOD_TYPE, profile->period_type);
    put_integer(out, PROFILE_PERIOD, profile->period);
    VEC_EACH (comment, &profile->comments)
        put_integer(out, PROFILE_COMMENT, *comment);
    put_integer(out, PROFILE_DEFAULT_SAMPLE_TYPE, profile->default_sample_type);
    put_integer(out, PROFILE_DOC_URL, profile->doc_url);
}

void proto_encode(const struct profile *profile, struct buffer *out)
{
    put_header(out, profile);
    for (size_t i = 0; i < profile->samples.count; i++)
        put_sample(out, profile, i);
    for (size_t i = 0; i < profile->mappings.count; i++)
        put_mapping(out, &profile->mappings.items[i], i + 1);
    for (size_t i = 0; i < profile->locations.count; i++)
        put_location(out, profile, i);
    for (size_t i = 0; i < profile->functions.count; i++)
        put_function(out, &profile->functions.items[i], i + 1);
    /* Last, so that a file cut between two fields misses a string and is seen to be cut. */
    for (size_t i = 0; i < intern_count(&profile->strings); i++) {
        size_t start = begin(out, PROFILE_STRING);
        text_put_utf8(out, profile_text(profile, i));
        end(out, start);
    }
}

void proto_encode_gzip(const struct profile *profile, struct buffer *out)
{
    struct buffer plain = {0};
    proto_encode(profile, &plain);
    gzip_compress(plain.data, plain.size, out);
    buffer_free(&plain);
}

bool proto_write_file(const struct profile *profile, const char *path, struct error *err)
{
    struct buffer packed = {0};
    proto_encode_gzip(profile, &packed);
    bool written = file_replace(path, packed.data, packed.size, err);
    buffer_free(&packed);
    return written;
}
