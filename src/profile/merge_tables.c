/* Profiles of one program repeat each other's tables, so merging many is mostly look-ups that
 * miss the cache. Each table is therefore taken whole, and looked up in batches. */
#include "profile/merge_tables.h"

/* An array of indexes starts as zeros; then marks what is used; then holds the answers. */
#define WANTED UINT32_MAX

enum { MAPPING_ROUNDING = 4096, LOCATION_BATCH = 1024 };

/* A location's identity: this, followed by its lines. */
struct location_key {
    uint32_t address_low, address_high, mapping, is_folded;
};

struct table_import {
    struct merge_tables *tables;
    struct merge_indexes indexes;
    uint32_t *mappings, *functions;
};

uint32_t merge_string(struct merge_indexes *indexes, uint32_t string)
{
    const struct intern *strings = &indexes->input->strings;
    if (string != 0 && indexes->strings[string] == 0)
        indexes->strings[string] = intern_add(&indexes->sum->strings, intern_data(strings, string),
                                              intern_size(strings, string));
    return indexes->strings[string];
}

static void mark_used(struct table_import *import)
{
    const struct profile *input = import->indexes.input;
    uint32_t *locations = import->indexes.locations;
    for (size_t i = 0; i < input->samples.count; i++) {
        const uint32_t *frames = profile_frames(input, i);
        size_t count = profile_has_value(input, i) ? input->samples.items[i].frame_count : 0;
        for (size_t frame = 0; frame < count; frame++)
            locations[frames[frame]] = WANTED;
    }
    for (size_t i = 0; i < input->locations.count; i++) {
        const struct profile_location *location = &input->locations.items[i];
        if (locations[i] != WANTED)
            continue;
        if (location->mapping != PROFILE_NO_MAPPING)
            import->mappings[location->mapping] = WANTED;
        for (size_t line = 0; line < location->line_count; line++)
            import->functions[input->lines.items[location->first_line + line].function] = WANTED;
    }
    for (size_t i = 0; i < input->functions.count; i++) {
        const struct profile_function *function = &input->functions.items[i];
        uint32_t *strings = import->indexes.strings;
        if (import->functions[i] == WANTED)
            strings[function->name] = strings[function->system_name] = strings[function->file] =
                WANTED;
    }
    /* The executable stays first, even if no sample is in it. */
    if (import->indexes.sum->mappings.count == 0 && input->mappings.count > 0)
        import->mappings[0] = WANTED;
}

/* Replaces the marks in `indexes` with `answers`, in order. */
static void fill_wanted(uint32_t *indexes, size_t count, const uint32_t *answers)
{
    for (size_t i = 0; i < count; i++)
        if (indexes[i] == WANTED)
            indexes[i] = *answers++;
}

static void add_strings(struct merge_indexes *indexes)
{
    size_t count = intern_count(&indexes->input->strings);
    struct intern_key *keys = xcalloc(count, sizeof *keys);
    uint32_t *answers = xcalloc(count, sizeof *answers);
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++)
        if (indexes->strings[i] == WANTED)
            keys[wanted++] = indexes->input->strings.keys.items[i];
    intern_add_many(&indexes->sum->strings, keys, wanted, answers);
    fill_wanted(indexes->strings, count, answers);
    free(answers);
    free(keys);
}

static void add_functions(struct table_import *import)
{
    const struct profile *input = import->indexes.input;
    const uint32_t *strings = import->indexes.strings;
    struct profile_function *functions = xcalloc(input->functions.count, sizeof *functions);
    uint32_t *answers = xcalloc(input->functions.count, sizeof *answers);
    size_t wanted = 0;
    for (size_t i = 0; i < input->functions.count; i++) {
        struct profile_function own = input->functions.items[i];
        if (import->functions[i] == WANTED)
            functions[wanted++] = (struct profile_function){
                strings[own.name], strings[own.system_name], strings[own.file], own.start_line};
    }
    profile_add_functions(import->indexes.sum, functions, wanted, answers);
    fill_wanted(import->functions, input->functions.count, answers);
    free(answers);
    free(functions);
}

static void add_mappings(struct table_import *import)
{
    struct merge_indexes *indexes = &import->indexes;
    for (size_t i = 0; i < indexes->input->mappings.count; i++) {
        if (import->mappings[i] != WANTED)
            continue;
        struct profile_mapping mapping = indexes->input->mappings.items[i];
        mapping.file = merge_string(indexes, mapping.file);
        mapping.build_id = merge_string(indexes, mapping.build_id);
        uint64_t key[] = {(mapping.limit - mapping.start + MAPPING_ROUNDING - 1) / MAPPING_ROUNDING,
                          mapping.offset, mapping.build_id ? mapping.build_id : mapping.file};
        import->mappings[i] = intern_add(&import->tables->mappings, key, sizeof key);
        if (import->mappings[i] == indexes->sum->mappings.count)
            profile_add_mapping(indexes->sum, mapping);
    }
}

static size_t key_size(const struct profile_location *location)
{
    return sizeof(struct location_key) + location->line_count * sizeof(struct profile_line);
}

/* Writes the location in the sum's terms, moved to where the sum has its mapping. */
static void write_key(const struct table_import *import, struct profile_location location,
                      struct location_key *key)
{
    const struct profile *input = import->indexes.input;
    if (location.mapping != PROFILE_NO_MAPPING) {
        location.address -= input->mappings.items[location.mapping].start;
        location.mapping = import->mappings[location.mapping];
        location.address += import->indexes.sum->mappings.items[location.mapping].start;
    }
    *key = (struct location_key){location.address, location.address >> 32, location.mapping,
                                 location.is_folded};
    struct profile_line *lines = (struct profile_line *)(key + 1);
    for (size_t i = 0; i < location.line_count; i++) {
        lines[i] = input->lines.items[location.first_line + i];
        lines[i].function = import->functions[lines[i].function];
    }
}

static void add_location_of_key(struct profile *sum, struct intern_key stored)
{
    const struct location_key *key = stored.data;
    uint32_t index = profile_add_location(
        sum, key->mapping, (uint64_t)key->address_high << 32 | key->address_low,
        (const struct profile_line *)(key + 1),
        (stored.size - sizeof *key) / sizeof(struct profile_line));
    sum->locations.items[index].is_folded = key->is_folded;
}

static void add_locations(struct table_import *import, size_t first, size_t count)
{
    const struct profile_location *locations = import->indexes.input->locations.items + first;
    uint32_t *indexes = import->indexes.locations + first;
    struct intern_key keys[LOCATION_BATCH];
    uint32_t answers[LOCATION_BATCH];
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += key_size(&locations[i]);
    char *storage = xmalloc(size);
    size_t wanted = 0;
    for (size_t i = 0, used = 0; i < count; i++) {
        if (indexes[i] != WANTED)
            continue;
        write_key(import, locations[i], (struct location_key *)(storage + used));
        keys[wanted++] = (struct intern_key){storage + used, key_size(&locations[i]), 0};
        used += key_size(&locations[i]);
    }
    intern_add_many(&import->tables->locations, keys, wanted, answers);
    for (size_t i = 0; i < wanted; i++)
        if (answers[i] == import->indexes.sum->locations.count)
            add_location_of_key(import->indexes.sum, keys[i]);
    fill_wanted(indexes, count, answers);
    free(storage);
}

struct merge_indexes merge_tables_add(struct merge_tables *tables, struct profile *sum,
                                      const struct profile *input)
{
    struct table_import import = {
        .tables = tables,
        .indexes = {sum, input, xcalloc(intern_count(&input->strings), sizeof(uint32_t)),
                    xcalloc(input->locations.count, sizeof(uint32_t))},
        .mappings = xcalloc(input->mappings.count, sizeof(uint32_t)),
        .functions = xcalloc(input->functions.count, sizeof(uint32_t)),
    };
    mark_used(&import);
    add_strings(&import.indexes);
    add_functions(&import);
    add_mappings(&import);
    for (size_t done = 0; done < input->locations.count; done += LOCATION_BATCH) {
        size_t left = input->locations.count - done;
        add_locations(&import, done, left < LOCATION_BATCH ? left : LOCATION_BATCH);
    }
    free(import.mappings);
    free(import.functions);
    return import.indexes;
}

void merge_indexes_free(struct merge_indexes *indexes)
{
    free(indexes->strings);
    free(indexes->locations);
}

void merge_tables_free(struct merge_tables *tables)
{
    intern_free(&tables->mappings);
    intern_free(&tables->locations);
}
