/* An ELF module's unwind tables. */
#include "symbols/elf/guard.h"
#include "symbols/elf/locate.h"
#include "symbols/elf_module/private.h"
#include "symbols/go/go_rules.h"
#include "unwind/cfi.h"

/* Reads a file by its addresses, since the index and the entries may be in different segments. */
struct segment_reader {
    const struct elf_file *file;
    GElf_Phdr segment; /* The one that was read last. */
};

static bool read_byte(const struct memory *memory, uintptr_t address)
{
    struct segment_reader *reader = memory->source;
    GElf_Phdr *segment = &reader->segment;
    for (size_t cursor = 0; address - segment->p_vaddr >= segment->p_filesz;) {
        if (!elf_next_segment(reader->file, PT_LOAD, &cursor, segment)) {
            segment->p_filesz = 0;
            return false;
        }
    }
    uint64_t offset = segment->p_offset + (address - segment->p_vaddr);
    if (offset >= reader->file->size)
        return false;
    *memory->window = (uint8_t)reader->file->image[offset];
    return true;
}

static bool find_indexed_rules(const struct elf_file *file, uint64_t address,
                               struct cfi_frame *frame)
{
    GElf_Phdr index;
    if (!elf_next_segment(file, PT_GNU_EH_FRAME, &(size_t){0}, &index))
        return false;
    uint8_t byte;
    struct segment_reader reader = {.file = file};
    struct memory memory = {
        .window = &byte, .window_size = 1, .fill = read_byte, .source = &reader};
    struct span anywhere = {0, INT64_MAX};
    return cfi_find(&(struct cfi_tables){index.p_vaddr, anywhere, anywhere, &memory}, address,
                    frame);
}

static bool find_spare_rules(struct elf_module *module, uint64_t address, struct cfi_frame *frame)
{
    struct spare_tables *spare = &module->tables.spare;
    if (!module->tables.has_spare) {
        elf_module_seek_debug_files(module);
        spare_tables_read(module->file, module->debug_file, spare);
        module->tables.has_spare = true;
    }
    struct span all = {(uintptr_t)spare->bytes.data,
                       (uintptr_t)spare->bytes.data + spare->bytes.size};
    return cfi_find(&(struct cfi_tables){all.start, all, all, NULL},
                    all.start + (address - spare->origin), frame);
}

bool elf_module_find_rules(struct symbol_module *base, uint64_t address, struct cfi_frame *frame)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    elf_module_check_files(module);
    bool is_found = module->file != NULL &&
                    (go_find_rules(elf_module_go_tables(module), address, frame) ||
                     find_indexed_rules(module->file, address, frame) ||
                     find_spare_rules(module, address, frame)) &&
                    module->faults == guard_faults();
    elf_module_unlock(module);
    return is_found;
}

bool elf_module_find_function(struct symbol_module *base, uint64_t address, uint64_t *start)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    elf_module_check_files(module);
    elf_module_load_extents(module);
    const struct address_range *function = ranges_find(&module->tables.extents, address, NULL);
    if (function == NULL) {
        elf_module_load_functions(module);
        function = ranges_find(&module->tables.functions.ranges, address, NULL);
    }
    if (function != NULL)
        *start = function->low;
    elf_module_unlock(module);
    return function != NULL;
}

bool elf_module_spare_tables(struct symbol_module *base, bool seeks_debug_file, uint64_t *origin,
                             struct buffer *out)
{
    struct elf_module *module = elf_module_of(base);
    if (module == NULL)
        return true;
    if (!elf_module_try_lock(module))
        return false;
    elf_module_check_files(module);
    struct elf_file *local = NULL;
    char *path = NULL;
    if (seeks_debug_file && module->file != NULL && !module->has_sought_debug_file &&
        !debug_info_present(module->file))
        local = locate_debug_file(module->path, module->build_id, module->file, false, &path);
    struct spare_tables tables = {0};
    if (module->file != NULL)
        spare_tables_read(module->file, local ? local : module->debug_file, &tables);
    bool is_sound = elf_module_check_files(module);
    if (is_sound && tables.bytes.size > 0)
        buffer_put(out, tables.bytes.data, tables.bytes.size);
    *origin = tables.origin;
    buffer_free(&tables.bytes);
    elf_file_close(local);
    free(path);
    elf_module_unlock(module);
    return is_sound;
}
