#include "history/read/export.h"

#include <string.h>

#include "profile/code_start.h"

enum { MOST_FRAMES = 1 << 27 };

/* Flags and advice may differ between the records of one mapping. */
static uint32_t find_mapping(struct series_export *export, const struct profile_mapping *mapping)
{
    const uint64_t key[] = {mapping->start, mapping->limit, mapping->offset, mapping->file,
                            mapping->build_id};
    return intern_add(&export->mappings, key, sizeof key);
}

void series_export_init(struct series_export *export, const struct history_names *names,
                        struct profile *profile)
{
    *export = (struct series_export){names, .profile = profile};
    for (int table = 0; table < NAMES_KIND; table++)
        export->indexes[table] = xcalloc(intern_count(&names->tables[table]), sizeof(uint32_t));
    export->label_counts = xcalloc(intern_count(&names->tables[NAMES_LABELS]), sizeof(uint32_t));
    profile->samples.count = profile->values.count = profile->locations.count = 0;
    profile->mappings.count = profile->mappings.count > 0;
    VEC_EACH (executable, &profile->mappings)
        find_mapping(export, executable);
}

static uint32_t export_text(struct series_export *export, uint64_t id)
{
    uint32_t *index = &export->indexes[NAMES_TEXT][id];
    if (*index == 0)
        *index = profile_intern(export->profile, names_text(export->names, id)) + 1;
    return *index - 1;
}

static uint32_t export_mapping(struct series_export *export, uint64_t id)
{
    uint32_t *known = &export->indexes[NAMES_MAPPING][id];
    if (id == 0 || *known != 0)
        return id == 0 ? PROFILE_NO_MAPPING : *known - 1;
    struct name_record record;
    names_get(export->names, NAMES_MAPPING, id, &record);
    const uint64_t *fields = record.fields;
    struct profile_mapping added = {fields[MAPPING_START], fields[MAPPING_LIMIT],
                                    fields[MAPPING_OFFSET],
                                    .file = export_text(export, fields[MAPPING_FILE]),
                                    .build_id = export_text(export, fields[MAPPING_BUILD_ID])};
    uint32_t index = find_mapping(export, &added);
    if (index == export->profile->mappings.count)
        profile_add_mapping(export->profile, added);
    struct profile_mapping *mapping = &export->profile->mappings.items[index];
    mapping->has_functions |= fields[MAPPING_FLAGS] & 1;
    mapping->has_filenames |= fields[MAPPING_FLAGS] >> 1 & 1;
    mapping->has_line_numbers |= fields[MAPPING_FLAGS] >> 2 & 1;
    mapping->has_inline_frames |= fields[MAPPING_FLAGS] >> 3 & 1;
    if (fields[MAPPING_CODE_START] != 0)
        code_start_write(export->profile, index, fields[MAPPING_CODE_START] - 1);
    if (fields[MAPPING_ADVICE] != 0)
        warnings_add_once(&export->unnamed.unsymbolized, "%s\t%s",
                          names_text(export->names, fields[MAPPING_FILE]),
                          names_text(export->names, fields[MAPPING_ADVICE]));
    *known = index + 1;
    return index;
}

static uint32_t export_function(struct series_export *export, uint64_t id)
{
    uint32_t *known = &export->indexes[NAMES_FUNCTION][id];
    if (*known == 0) {
        struct name_record record;
        names_get(export->names, NAMES_FUNCTION, id, &record);
        struct profile_function function = {
            export_text(export, record.fields[FUNCTION_NAME]),
            export_text(export, record.fields[FUNCTION_SYSTEM_NAME]),
            export_text(export, record.fields[FUNCTION_FILE]),
            (int32_t)record.fields[FUNCTION_LINE],
        };
        *known = profile_add_function(export->profile, function) + 1;
    }
    return *known - 1;
}

static uint32_t add_location(struct series_export *export, uint32_t id)
{
    struct name_record record;
    names_get(export->names, NAMES_LOCATION, id, &record);
    struct profile_line lines[NAMES_MAX_FIELDS / LINE_FIELDS];
    size_t count = 0;
    for (const uint64_t *line = record.fields + LOCATION_FIELDS;
         line < record.fields + record.count; line += LINE_FIELDS)
        lines[count++] =
            (struct profile_line){export_function(export, line[LINE_FUNCTION]),
                                  (int32_t)line[LINE_NUMBER], (int32_t)line[LINE_COLUMN]};
    return profile_add_location(export->profile,
                                export_mapping(export, record.fields[LOCATION_MAPPING]),
                                record.fields[LOCATION_ADDRESS], lines, count);
}

/* Callers that an earlier sample had are copied from its frames. */
static void export_stack(struct series_export *export, uint32_t stack)
{
    struct profile *profile = export->profile;
    uint32_t *first_frames = export->indexes[NAMES_STACK];
    VEC_RESERVE(&profile->frames, export->names->depths.items[stack]);
    while (stack != 0 && first_frames[stack] == 0) {
        first_frames[stack] = profile->frames.count + 1;
        uint32_t location;
        stack = names_pop(export->names, stack, &location);
        uint32_t *known = &export->indexes[NAMES_LOCATION][location];
        if (*known == 0)
            *known = add_location(export, location) + 1;
        profile->frames.items[profile->frames.count++] = *known - 1;
    }
    size_t rest = export->names->depths.items[stack];
    if (rest > 0)
        memcpy(profile->frames.items + profile->frames.count,
               profile->frames.items + first_frames[stack] - 1, rest * sizeof(uint32_t));
    profile->frames.count += rest;
}

static void export_labels(struct series_export *export, uint32_t id)
{
    struct name_record record;
    names_get(export->names, NAMES_LABELS, id, &record);
    export->indexes[NAMES_LABELS][id] = export->profile->labels.count + 1;
    export->label_counts[id] = record.count / LABEL_FIELDS;
    for (const uint64_t *label = record.fields; label < record.fields + record.count;
         label += LABEL_FIELDS)
        VEC_PUSH(&export->profile->labels,
                 {unzigzag(label[LABEL_NUMBER]), export_text(export, label[LABEL_KEY]),
                  export_text(export, label[LABEL_TEXT]), export_text(export, label[LABEL_UNIT])});
}

bool series_export_add(struct series_export *export, uint32_t series, const int64_t *values)
{
    struct profile *profile = export->profile;
    const struct history_series *parts = &export->names->series.items[series];
    size_t first_frame = profile->frames.count;
    if (first_frame > MOST_FRAMES)
        return false;
    export_stack(export, parts->stack);
    if (export->indexes[NAMES_LABELS][parts->labels] == 0)
        export_labels(export, parts->labels);
    VEC_PUSH(&profile->samples, {first_frame, profile->frames.count - first_frame,
                                 export->indexes[NAMES_LABELS][parts->labels] - 1,
                                 export->label_counts[parts->labels]});
    VEC_APPEND(&profile->values, values, profile->sample_types.count);
    return true;
}

void series_export_finish(struct series_export *export)
{
    metadata_write(&export->unnamed, export->profile);
    metadata_free(&export->unnamed);
    for (int table = 0; table < NAMES_TABLES; table++)
        free(export->indexes[table]);
    free(export->label_counts);
    intern_free(&export->mappings);
}
