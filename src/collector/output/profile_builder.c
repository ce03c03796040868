#include "collector/output/profile_builder.h"

#include "base/hash.h"
#include "profile/code_start.h"
#include "profile/python_fold.h"
#include "symbols/symbolize.h"

uint32_t builder_mapping(struct profile_builder *builder, uint32_t id)
{
    const struct map_entry *known = map_find(&builder->mappings, id);
    if (known != NULL)
        return known->value - 1;
    struct dictionary_module module = dictionary_module(builder->dictionary, id);
    if (module.symbols == NULL)
        return PROFILE_NO_MAPPING;
    struct map_entry *bias = map_find(&builder->biases, id);
    if (bias == NULL)
        (bias = map_insert(&builder->biases, id))->value = module.bias;
    struct profile_mapping mapping = {
        .start = bias->value + module.text_start,
        .limit = bias->value + module.text_end,
        .offset = module.text_offset,
        .file = profile_intern(builder->profile, module.symbols->path),
        .build_id = profile_intern(builder->profile, module.symbols->build_id),
        .has_functions = true,
    };
    uint32_t index = profile_add_mapping(builder->profile, mapping);
    map_insert(&builder->mappings, id)->value = index + 1;
    return index;
}

static uint32_t text_of(struct profile_builder *builder, uint32_t id)
{
    struct map_entry *entry = map_insert(&builder->texts, id);
    if (entry->value == 0)
        entry->value =
            profile_intern(builder->profile, dictionary_text(builder->dictionary, id)) + 1;
    return entry->value - 1;
}

/* A later label replaces one with the same key: profile stores reject a repeated key. */
static void add_label(struct profile_builder *builder, struct profile_label added)
{
    if (added.key == 0 || (added.text == 0 && added.number == 0))
        return;
    VEC_EACH (label, &builder->labels) {
        if (label->key == added.key) {
            *label = added;
            return;
        }
    }
    VEC_PUSH(&builder->labels, added);
}

void builder_label(struct profile_builder *builder, const char *key, const char *text)
{
    add_label(builder, (struct profile_label){.key = profile_intern(builder->profile, key),
                                              .text = profile_intern(builder->profile, text)});
}

void builder_label_number(struct profile_builder *builder, const char *key, int64_t number)
{
    add_label(builder, (struct profile_label){.key = profile_intern(builder->profile, key),
                                              .number = number});
}

void builder_label_origin(struct profile_builder *builder, const struct sample_key *key)
{
    struct profile *profile = builder->profile;
    add_label(builder, (struct profile_label){.key = profile_intern(profile, "thread"),
                                              .text = text_of(builder, key->thread)});
    add_label(builder, (struct profile_label){.key = profile_intern(profile, "process"),
                                              .text = text_of(builder, key->process)});
    builder_label_number(builder, "pid", key->pid);
    size_t count = 0;
    const struct dictionary_label *own =
        key->labels ? dictionary_labels(builder->dictionary, key->labels, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        add_label(builder, (struct profile_label){.key = text_of(builder, own[i].key),
                                                  .text = text_of(builder, own[i].value)});
}

/* Most frames of most stacks are the same few callers, which `recent` answers for. */
static uint32_t location_of(struct profile_builder *builder, uint64_t frame)
{
    struct map_entry *recent = &builder->recent[hash_mix(0, frame) % COUNT_OF(builder->recent)];
    if (recent->key != frame || recent->value == 0) {
        struct map_entry *entry = map_insert(&builder->locations, frame);
        if (entry->value == 0) {
            VEC_PUSH(&builder->frames, frame);
            entry->value = builder->frames.count;
        }
        *recent = *entry;
    }
    return recent->value - 1;
}

void builder_add_stack(struct profile_builder *builder, uint32_t stack, const int64_t *values)
{
    uint64_t frames[DICTIONARY_MAX_FRAMES];
    uint32_t locations[DICTIONARY_MAX_FRAMES];
    size_t count = dictionary_stack(builder->dictionary, stack, frames);
    for (size_t i = 0; i < count; i++)
        locations[i] = location_of(builder, frames[i]);
    profile_add_sample(builder->profile, locations, count, values, builder->labels.items,
                       builder->labels.count);
    builder->labels.count = 0;
}

static int compare_frames(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void note_missing_symbols(struct symbol_module *symbols, struct metadata *metadata)
{
    struct buffer advice = {0};
    symbol_module_advice(symbols, &advice);
    if (advice.size > 0)
        warnings_add_once(&metadata->unsymbolized, "%s\t%s", symbols->path, buffer_text(&advice));
    buffer_free(&advice);
}

/* `frames` are all of one module. Looking them up together reads its tables in order, once. */
static void name_module(struct profile_builder *builder, const uint64_t *frames, size_t count,
                        struct symbol_chain *by_location, struct metadata *metadata)
{
    uint32_t id = WIRE_FRAME_OBJECT(frames[0]);
    struct symbol_module *symbols = dictionary_module(builder->dictionary, id).symbols;
    uint64_t *addresses = xcalloc(count, sizeof *addresses);
    struct symbol_chain *chains = xcalloc(count, sizeof *chains);
    for (size_t i = 0; i < count; i++) {
        addresses[i] = WIRE_FRAME_ADDRESS(frames[i]);
        if (symbols == NULL)
            chains[i] = dictionary_name_frame(builder->dictionary, frames[i]);
    }
    if (symbols != NULL) {
        symbol_lookup_many(symbols, addresses, count, chains);
        uint32_t mapping = builder_mapping(builder, id);
        symbolize_mark_mapping(&builder->profile->mappings.items[mapping], symbols);
    }
    bool all_named = true;
    for (size_t i = 0; i < count; i++) {
        by_location[map_find(&builder->locations, frames[i])->value - 1] = chains[i];
        all_named &= chains[i].is_named;
    }
    if (!all_named) {
        note_missing_symbols(symbols, metadata);
        code_start_write(builder->profile, builder_mapping(builder, id),
                         dictionary_module(builder->dictionary, id).text_start);
    }
    symbolizer_close_surplus(dictionary_symbolizer(builder->dictionary));
    free(addresses);
    free(chains);
}

static void add_locations(struct profile_builder *builder, const struct symbol_chain *chains)
{
    for (size_t i = 0; i < builder->frames.count; i++) {
        uint32_t module = WIRE_FRAME_OBJECT(builder->frames.items[i]);
        uint32_t mapping = builder_mapping(builder, module);
        uint64_t address =
            module == DICTIONARY_MARKS ? 0 : WIRE_FRAME_ADDRESS(builder->frames.items[i]);
        if (mapping != PROFILE_NO_MAPPING)
            address += map_find(&builder->biases, module)->value;
        symbolize_add_location(builder->profile, mapping, address, chains[i]);
    }
}

/* Nothing else notices a CPython that the program has linked in and does not export. */
static void note_hidden_python(const struct profile *profile, struct metadata *metadata)
{
    const char *host = profile_has_python(profile) ? NULL : python_find_host(profile);
    if (host != NULL)
        warnings_add_once(&metadata->unseen,
                          "%s has CPython linked in, but no Python frames. They need the setting "
                          "runtimes on, and a program that was linked with -rdynamic.",
                          basename(host));
}

struct profile *builder_finish(struct profile_builder *builder)
{
    size_t count = builder->frames.count;
    struct symbol_chain *chains = xcalloc(count, sizeof *chains);
    struct metadata metadata = {0};
    VEC(uint64_t) sorted = {0};
    VEC_APPEND(&sorted, builder->frames.items, count);
    VEC_SORT(&sorted, compare_frames);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t module = WIRE_FRAME_OBJECT(sorted.items[first]);
        while (end < count && WIRE_FRAME_OBJECT(sorted.items[end]) == module)
            end++;
        name_module(builder, sorted.items + first, end - first, chains, &metadata);
    }
    add_locations(builder, chains);
    note_hidden_python(builder->profile, &metadata);
    metadata_write(&metadata, builder->profile);

    metadata_free(&metadata);
    free(chains);
    VEC_FREE(&sorted);
    map_free(&builder->biases);
    map_free(&builder->locations);
    map_free(&builder->mappings);
    map_free(&builder->texts);
    VEC_FREE(&builder->frames);
    VEC_FREE(&builder->labels);
    return builder->profile;
}
