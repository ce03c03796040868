#include "history/write/import.h"

#include <string.h>
#include <sys/param.h>

#include "profile/code_kind.h"
#include "profile/code_start.h"
#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "profile/metadata.h"

struct series_import {
    struct history_names *names;
    const struct profile *profile;
    uint32_t *texts, *mappings, *locations; /* By the profile's indexes; 0 until known. */
    uint64_t *code_starts;
    struct metadata metadata;
};

static uint32_t import_text(struct series_import *import, uint32_t string)
{
    if (import->texts[string] == 0)
        import->texts[string] =
            names_add_text(import->names, profile_text(import->profile, string));
    return import->texts[string];
}

static const char *find_advice(const struct series_import *import, const char *path)
{
    VEC_EACH (line, &import->metadata.unsymbolized.lines)
        if (strncmp(*line, path, strlen(path)) == 0 && (*line)[strlen(path)] == '\t')
            return *line + strlen(path) + 1;
    return "";
}

static uint32_t import_mapping(struct series_import *import, uint32_t index)
{
    if (index == PROFILE_NO_MAPPING)
        return 0;
    if (import->mappings[index] != 0)
        return import->mappings[index];
    const struct profile_mapping *mapping = &import->profile->mappings.items[index];
    const uint64_t fields[MAPPING_FIELDS] = {
        [MAPPING_START] = mapping->start,
        [MAPPING_LIMIT] = mapping->limit,
        [MAPPING_OFFSET] = mapping->offset,
        [MAPPING_FILE] = import_text(import, mapping->file),
        [MAPPING_BUILD_ID] = import_text(import, mapping->build_id),
        [MAPPING_FLAGS] = mapping->has_functions | mapping->has_filenames << 1 |
                          mapping->has_line_numbers << 2 | mapping->has_inline_frames << 3,
        [MAPPING_CODE_START] = import->code_starts[index] + 1,
        [MAPPING_ADVICE] = names_add_text(
            import->names, find_advice(import, profile_text(import->profile, mapping->file))),
    };
    return import->mappings[index] =
               names_add(import->names, NAMES_MAPPING, fields, MAPPING_FIELDS);
}

static uint32_t import_function(struct series_import *import, uint32_t index)
{
    const struct profile_function *function = &import->profile->functions.items[index];
    const uint64_t fields[FUNCTION_FIELDS] = {
        [FUNCTION_NAME] = import_text(import, function->name),
        [FUNCTION_SYSTEM_NAME] = import_text(import, function->system_name),
        [FUNCTION_FILE] = import_text(import, function->file),
        [FUNCTION_LINE] = (uint32_t)function->start_line,
    };
    return names_add(import->names, NAMES_FUNCTION, fields, FUNCTION_FIELDS);
}

static uint32_t import_location(struct series_import *import, uint32_t index)
{
    if (import->locations[index] != 0)
        return import->locations[index];
    const struct profile_location *location = &import->profile->locations.items[index];
    uint64_t fields[NAMES_MAX_FIELDS];
    fields[LOCATION_MAPPING] = import_mapping(import, location->mapping);
    fields[LOCATION_ADDRESS] = location->address;
    enum code_kind kind = code_kind_of_location(import->profile, index);
    fields[LOCATION_RUNTIME] =
        kind >= CODE_PYTHON ? names_add_text(import->names, code_kind_name(kind)) : 0;
    size_t count = LOCATION_FIELDS;
    for (uint32_t i = 0; i < location->line_count && count + LINE_FIELDS <= NAMES_MAX_FIELDS; i++) {
        const struct profile_line *line = &import->profile->lines.items[location->first_line + i];
        fields[count + LINE_FUNCTION] = import_function(import, line->function);
        fields[count + LINE_NUMBER] = (uint32_t)line->line;
        fields[count + LINE_COLUMN] = (uint32_t)line->column;
        count += LINE_FIELDS;
    }
    return import->locations[index] = names_add(import->names, NAMES_LOCATION, fields, count);
}

static uint32_t import_stack(struct series_import *import, size_t sample)
{
    const uint32_t *frames = profile_frames(import->profile, sample);
    uint32_t stack = 0;
    for (size_t i = MIN(import->profile->samples.items[sample].frame_count, NAMES_MAX_DEPTH);
         i-- > 0;)
        stack = names_add(import->names, NAMES_STACK,
                          (uint64_t[]){stack, import_location(import, frames[i])}, STACK_FIELDS);
    return stack;
}

static uint32_t import_labels(struct series_import *import, const struct profile_sample *sample,
                              uint32_t left_out)
{
    uint64_t fields[NAMES_MAX_FIELDS];
    size_t count = 0;
    for (uint32_t i = 0; i < sample->label_count && count + LABEL_FIELDS <= NAMES_MAX_FIELDS; i++) {
        const struct profile_label *label = &import->profile->labels.items[sample->first_label + i];
        if (label->key == left_out)
            continue;
        fields[count + LABEL_KEY] = import_text(import, label->key);
        fields[count + LABEL_TEXT] = import_text(import, label->text);
        fields[count + LABEL_NUMBER] = zigzag(label->number);
        fields[count + LABEL_UNIT] = import_text(import, label->unit);
        count += LABEL_FIELDS;
    }
    return count > 0 ? names_add(import->names, NAMES_LABELS, fields, count) : 0;
}

void history_import(struct history_names *names, uint32_t kind, const struct profile *profile,
                    uint32_t left_out, uint32_t *series)
{
    struct series_import import = {names,
                                   profile,
                                   xcalloc(intern_count(&profile->strings), sizeof(uint32_t)),
                                   xcalloc(profile->mappings.count, sizeof(uint32_t)),
                                   xcalloc(profile->locations.count, sizeof(uint32_t)),
                                   .code_starts = code_start_read_all(profile)};
    metadata_read(&import.metadata, profile);
    size_t type_count = names->kinds.items[kind].type_count;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        uint64_t fields[SERIES_FIELDS + HISTORY_MAX_TYPES] = {
            [SERIES_KIND] = kind,
            [SERIES_STACK] = import_stack(&import, sample),
            [SERIES_LABELS] = import_labels(&import, &profile->samples.items[sample], left_out),
        };
        for (size_t type = 0; type < type_count; type++) {
            int64_t unit = profile_values(profile, sample)[type];
            fields[SERIES_FIELDS + type] = unit > 1 && unit <= UINT32_MAX ? unit : 1;
        }
        series[sample] = names_add(names, NAMES_SERIES, fields, SERIES_FIELDS + type_count);
    }
    metadata_free(&import.metadata);
    free(import.code_starts);
    free(import.locations);
    free(import.mappings);
    free(import.texts);
}

void history_import_curves(struct history_names *names, uint32_t series[CURVE_COUNT])
{
    uint32_t kind = names_add_kind(names, &(struct history_kind){CURVES_KIND_NAME, .type_count = 2,
                                                                 .types = {"sum", "level"},
                                                                 .is_level[CURVE_LEVEL] = true});
    for (int curve = 0; curve < CURVE_COUNT; curve++) {
        uint64_t label[LABEL_FIELDS] = {names_add_text(names, CURVE_LABEL),
                                        names_add_text(names, curve_spec(curve)->name)};
        uint64_t fields[] = {kind, 0, names_add(names, NAMES_LABELS, label, LABEL_FIELDS), 1, 1};
        series[curve] = names_add(names, NAMES_SERIES, fields, COUNT_OF(fields));
    }
}

void history_describe(struct buffer *descriptions, const char *name, struct profile *profile,
                      size_t room)
{
    size_t longest = room / 4;
    size_t kept = 0;
    VEC_EACH (comment, &profile->comments) {
        char *text = xstrndup(profile_text(profile, *comment), longest);
        if (strlen(text) <= room) {
            profile->comments.items[kept++] = profile_intern(profile, text);
            room -= strlen(text);
        }
        free(text);
    }
    profile->comments.count = kept;
    struct profile *compact = profile_compact(profile); /* Drops the text that was cut. */
    struct buffer encoded = {0};
    proto_encode(compact, &encoded);
    varint_put_bytes(descriptions, name, strlen(name));
    varint_put_bytes(descriptions, encoded.data, encoded.size);
    buffer_free(&encoded);
    profile_destroy(compact);
}
