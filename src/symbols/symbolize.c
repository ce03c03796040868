#include "symbols/symbolize.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "symbols/elf/locate.h"
#include "symbols/elf_module/elf_module.h"

/* Appends the chain to the profile's lines. */
static void add_lines(struct profile *profile, struct symbol_chain chain)
{
    for (uint32_t i = 0; i < chain.count; i++) {
        const struct symbol_frame *frame = &chain.frames[i];
        struct profile_function function = {
            .name = profile_intern(profile, frame->name),
            .system_name = profile_intern(profile, frame->system_name),
            .file = profile_intern(profile, frame->file),
            .start_line = frame->start_line,
        };
        VEC_PUSH(&profile->lines,
                 {.function = profile_add_function(profile, function), .line = frame->line});
    }
}

static void name_location(struct profile *profile, uint32_t index, struct symbol_chain chain)
{
    profile->locations.items[index].first_line = profile->lines.count;
    profile->locations.items[index].line_count = chain.count;
    add_lines(profile, chain);
}

uint32_t symbolize_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
                                struct symbol_chain chain)
{
    uint32_t index = profile_add_location(profile, mapping, address, NULL, 0);
    name_location(profile, index, chain);
    return index;
}

void symbolize_mark_mapping(struct profile_mapping *mapping, struct symbol_module *module)
{
    enum symbol_quality quality = symbol_module_quality(module);
    mapping->has_functions = quality != SYMBOLS_NO_FILE;
    mapping->has_filenames = mapping->has_line_numbers = mapping->has_inline_frames =
        quality == SYMBOLS_LINES;
}

static struct symbol_module *open_mapping(const char *path, const char *build_id, bool is_chosen)
{
    struct elf_file *file =
        locate_object(&(struct symbol_source){.path = path, .build_id = build_id}, -1);
    int cause = errno;
    if (file == NULL && !is_chosen)
        file = locate_in_folders(getenv("SONDE_SYMBOL_PATH"), path, build_id);
    if (file == NULL && !is_chosen)
        file = locate_in_folders(getenv("PPROF_BINARY_PATH"), path, build_id);
    return elf_module_create(NULL, path, build_id, file, cause);
}

struct pending_locations {
    VEC(uint32_t) locations;
};

static void name_pending(struct profile *profile, const struct pending_locations *pending,
                         struct symbol_module *module, uint64_t bias)
{
    size_t count = pending->locations.count;
    uint64_t *addresses = xcalloc(count, sizeof *addresses);
    struct symbol_chain *chains = xcalloc(count, sizeof *chains);
    for (size_t i = 0; i < count; i++)
        addresses[i] = profile->locations.items[pending->locations.items[i]].address - bias;
    symbol_lookup_many(module, addresses, count, chains);
    for (size_t i = 0; i < count; i++) {
        uint32_t index = pending->locations.items[i];
        if (chains[i].is_named || profile->locations.items[index].line_count == 0)
            name_location(profile, index, chains[i]);
    }
    free(addresses);
    free(chains);
}

static void symbolize_mapping(struct profile *profile, struct profile_mapping *mapping,
                              const struct pending_locations *pending, const char *binary,
                              struct warnings *warnings)
{
    const char *path = binary ? binary : profile_text(profile, mapping->file);
    const char *build_id = profile_text(profile, mapping->build_id);
    /* Such as [vsyscall]; and only a build id shows that a vDSO is this kernel's. */
    if (path[0] == '\0' || (path[0] == '[' && !(locate_is_vdso(path) && build_id[0] != '\0')))
        return;
    struct symbol_module *module = open_mapping(path, build_id, binary != NULL);
    uint64_t bias = 0;
    bool is_placed =
        elf_module_find_bias(module, mapping->start, mapping->limit, mapping->offset, &bias);
    if (!module->is_open) {
        struct buffer loss = {0};
        elf_module_put_loss(module, &loss);
        warnings_add(warnings, "no names for %s: %s", path, buffer_text(&loss));
        buffer_free(&loss);
    } else if (!is_placed) {
        warnings_add(warnings, "no names for %s: its code is not where the profile says", path);
    } else {
        name_pending(profile, pending, module, bias);
        symbolize_mark_mapping(mapping, module);
        mapping->file = profile_intern(profile, path);
    }
    module->ops->destroy(module);
}

void symbolize_profile(struct profile *profile, const struct symbolize_options *options,
                       struct warnings *warnings)
{
    struct pending_locations *pending = xcalloc(profile->mappings.count + 1, sizeof *pending);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping == PROFILE_NO_MAPPING)
            continue;
        const struct profile_mapping *mapping = &profile->mappings.items[location->mapping];
        bool has_names = mapping->has_functions || mapping->has_filenames ||
                         mapping->has_line_numbers || location->line_count > 0;
        /* The build id shows that a BINARY is the unstripped copy of what was recorded. */
        bool may_gain = location->mapping == 0 && options->binary != NULL &&
                        mapping->build_id != 0 && !mapping->has_line_numbers;
        if (options->force || !has_names || may_gain)
            VEC_PUSH(&pending[location->mapping].locations, i);
    }
    for (size_t i = 0; i < profile->mappings.count; i++) {
        if (pending[i].locations.count > 0)
            symbolize_mapping(profile, &profile->mappings.items[i], &pending[i],
                              i == 0 ? options->binary : NULL, warnings);
        VEC_FREE(&pending[i].locations);
    }
    free(pending);
}

/* Removes the spans between `open` and `close`, as far as they are balanced. */
static void remove_bracketed(struct buffer *name, char open, char close)
{
    char *text = buffer_text(name);
    char *start = NULL;
    int depth = 0;
    for (char *at = text; *at && depth >= 0; at++) {
        if (*at == open && depth++ == 0)
            start = at;
        if (*at == close && --depth == 0 && start != NULL) {
            memmove(start, at + 1, strlen(at + 1) + 1);
            at = start - 1;
        }
    }
    name->size = strlen(text);
}

/* Java's "A.<init>" and Go's "pkg.(*T[int]).F" are left alone. */
static bool looks_demangled(const char *name)
{
    return strstr(name, ".<") == NULL && strstr(name, "]).") == NULL &&
           (strpbrk(name, "<>[]") != NULL || strstr(name, "::") != NULL);
}

static void put_demangled(const char *symbol, enum demangle_mode mode, struct buffer *name)
{
    if (demangle(symbol, mode, name))
        return;
    buffer_puts(name, symbol);
    if (mode > DEMANGLE_TEMPLATES || !looks_demangled(symbol))
        return;
    remove_bracketed(name, '(', ')');
    if (mode == DEMANGLE_SHORT)
        remove_bracketed(name, '<', '>');
}

void symbolize_demangle(struct profile *profile, enum demangle_mode mode, bool force)
{
    struct buffer name = {0};
    VEC_EACH (function, &profile->functions) {
        if (function->system_name == 0 ||
            (!force && function->name != 0 && function->name != function->system_name))
            continue;
        name.size = 0;
        put_demangled(profile_text(profile, function->system_name), mode, &name);
        function->name = profile_intern(profile, buffer_text(&name));
    }
    buffer_free(&name);
}
