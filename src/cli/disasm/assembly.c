#include "cli/disasm/assembly.h"

#include <string.h>

#include "base/map.h"
#include "symbols/elf_module/elf_module.h"

/* Where a location of the profile lies. Both are NULL outside the routines. */
struct assembly_place {
    struct assembly_routine *routine;
    struct instruction *instruction;
};

struct assembly_builder {
    struct assembly *assembly;
    const struct view *view;
    struct assembly_request request;
    struct warnings *warnings;
    struct intern keys; /* Each routine's mapping and start; ids index `routines`. */
};

static const char *outermost_name(const struct view *view, uint32_t location)
{
    return view_frame(view, view->table.runs.items[view->table.starts[location]])->name;
}

static bool matches(const struct assembly_builder *builder, uint32_t location)
{
    const struct profile *profile = builder->view->profile;
    const struct profile_location *place = &profile->locations.items[location];
    for (uint32_t i = 0; i < place->line_count; i++) {
        uint32_t function = profile->lines.items[place->first_line + i].function;
        if (pattern_matches(builder->request.functions,
                            profile_text(profile, profile->functions.items[function].name)))
            return true;
    }
    return false;
}

static const struct assembly_file *open_file(struct assembly_builder *builder, uint32_t mapping)
{
    struct assembly_file *file = &builder->assembly->files.items[mapping];
    struct error err;
    if (!file->was_sought) {
        file->was_sought = true;
        file->module = disassemble_open(builder->view->profile, mapping, builder->request.binary,
                                        &file->bias, &err);
        if (file->module == NULL)
            warnings_add_once(builder->warnings, "%s", err.message);
    }
    return file;
}

static void add_routine(struct assembly_builder *builder, uint32_t location)
{
    struct assembly *assembly = builder->assembly;
    const struct profile_location *place = &builder->view->profile->locations.items[location];
    struct assembly_routine routine = {.function = outermost_name(builder->view, location),
                                       .mapping = place->mapping};
    assembly->has_match = true;
    if (place->mapping == PROFILE_NO_MAPPING || place->address == 0) {
        warnings_add_once(builder->warnings,
                          "no code for some functions: the profile gives them no file or address");
        return;
    }
    const struct assembly_file *file = open_file(builder, place->mapping);
    if (file->module == NULL)
        return;
    routine.binary = file->module->path;
    if (!elf_module_function_bounds(file->module, place->address - file->bias, &routine.start,
                                    &routine.end)) {
        warnings_add_once(builder->warnings,
                          "no code for some functions: %s has no symbol or unwind table for them",
                          routine.binary);
        return;
    }
    const uint64_t key[] = {routine.mapping, routine.start};
    if (intern_add(&builder->keys, key, sizeof key) < assembly->routines.count)
        return;
    if (!disassemble(file->module, routine.start, routine.end, builder->request.is_intel,
                     &routine.instructions, &assembly->texts))
        warnings_add_once(builder->warnings,
                          "no code for %s: the file holds only debug information, or is for "
                          "another processor",
                          routine.binary);
    VEC_PUSH(&assembly->routines, routine);
}

/* A caller's address lies inside its call instruction. */
static struct instruction *instruction_at(const instruction_list *instructions, uint64_t address)
{
    size_t low = 0;
    for (size_t high = instructions->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(instructions->items[middle].address <= address ? &low : &high) = middle;
    }
    return &instructions->items[low];
}

static struct assembly_place find_place(const struct assembly_builder *builder, uint32_t location)
{
    const struct profile_location *place = &builder->view->profile->locations.items[location];
    if (place->mapping == PROFILE_NO_MAPPING)
        return (struct assembly_place){0};
    const struct assembly_file *file = &builder->assembly->files.items[place->mapping];
    uint64_t address = place->address - file->bias;
    uint64_t key[] = {place->mapping, 0};
    uint64_t end;
    if (file->module == NULL || !elf_module_function_bounds(file->module, address, &key[1], &end))
        return (struct assembly_place){0};
    uint32_t id = intern_find(&builder->keys, key, sizeof key);
    if (id == INTERN_NONE || builder->assembly->routines.items[id].instructions.count == 0)
        return (struct assembly_place){0};
    struct assembly_routine *routine = &builder->assembly->routines.items[id];
    return (struct assembly_place){routine, instruction_at(&routine->instructions, address)};
}

/* Both are by the address of a sum. */
struct assembly_tally {
    struct map last_samples, counts;
};

/* Adds a sample to `*sum`, unless it already has been. */
static void count_once(struct assembly_tally *tally, const struct view *view, int64_t *sum,
                       size_t sample)
{
    struct map_entry *last = map_insert(&tally->last_samples, (uintptr_t)sum);
    if (last->value == sample + 1)
        return;
    last->value = sample + 1;
    *sum += view_value(view, sample);
    map_insert(&tally->counts, (uintptr_t)sum)->value += view_count(view, sample);
}

static void take_mean(const struct assembly_tally *tally, int64_t *sum)
{
    const struct map_entry *count = map_find(&tally->counts, (uintptr_t)sum);
    *sum = view_mean(*sum, count != NULL ? (int64_t)count->value : 0);
}

static void add_values(const struct assembly_builder *builder)
{
    const struct profile *profile = builder->view->profile;
    struct assembly_place *places = xcalloc(profile->locations.count + 1, sizeof *places);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        places[i] = find_place(builder, i);
    struct assembly_tally tally = {0};
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        for (uint32_t depth = 0; depth < profile->samples.items[sample].frame_count; depth++) {
            struct assembly_place place = places[profile_frames(profile, sample)[depth]];
            if (place.routine == NULL)
                continue;
            if (depth == 0) {
                count_once(&tally, builder->view, &place.routine->flat, sample);
                count_once(&tally, builder->view, &place.instruction->flat, sample);
            }
            count_once(&tally, builder->view, &place.routine->cum, sample);
            count_once(&tally, builder->view, &place.instruction->cum, sample);
        }
    }
    VEC_EACH (routine, &builder->assembly->routines) {
        take_mean(&tally, &routine->flat);
        take_mean(&tally, &routine->cum);
        VEC_EACH (instruction, &routine->instructions) {
            take_mean(&tally, &instruction->flat);
            take_mean(&tally, &instruction->cum);
        }
    }
    map_free(&tally.last_samples);
    map_free(&tally.counts);
    free(places);
}

static int by_name(const void *first, const void *second)
{
    const struct assembly_routine *a = first;
    const struct assembly_routine *b = second;
    int order = strcmp(a->function, b->function);
    order = order != 0 ? order : COMPARE(a->mapping, b->mapping);
    return order != 0 ? order : COMPARE(a->start, b->start);
}

void assembly_build(struct assembly *assembly, const struct view *view,
                    struct assembly_request request, struct warnings *warnings)
{
    const struct profile *profile = view->profile;
    struct assembly_builder builder = {assembly, view, request, .warnings = warnings};
    *assembly = (struct assembly){0};
    for (size_t i = 0; i < profile->mappings.count; i++)
        VEC_PUSH(&assembly->files, (struct assembly_file){0});
    bool *is_sampled = xcalloc(profile->locations.count + 1, sizeof *is_sampled);
    for (size_t sample = 0; sample < profile->samples.count; sample++)
        for (uint32_t depth = 0; depth < profile->samples.items[sample].frame_count; depth++)
            is_sampled[profile_frames(profile, sample)[depth]] |= view_value(view, sample) != 0;
    for (uint32_t i = 0; i < profile->locations.count; i++)
        if (is_sampled[i] && matches(&builder, i))
            add_routine(&builder, i);
    free(is_sampled);
    add_values(&builder);
    intern_free(&builder.keys);

    size_t kept = 0;
    VEC_EACH (routine, &assembly->routines)
        if (routine->instructions.count > 0)
            assembly->routines.items[kept++] = *routine;
    assembly->routines.count = kept;
    VEC_SORT(&assembly->routines, by_name);
}

void assembly_free(struct assembly *assembly)
{
    VEC_EACH (routine, &assembly->routines)
        VEC_FREE(&routine->instructions);
    VEC_EACH (file, &assembly->files)
        if (file->module != NULL)
            file->module->ops->destroy(file->module);
    VEC_FREE(&assembly->routines);
    VEC_FREE(&assembly->files);
    arena_free(&assembly->texts);
}
