/* What an ELF module's headers and code say of how it was linked and loaded. */
#include <string.h>

#include "symbols/elf_module/private.h"

bool elf_module_is_cancellation(const struct symbol_module *base, uint64_t address)
{
    const struct elf_module *module = elf_module_of(base);
    return module != NULL && module->has_cancellation && module->cancellation.sorted.count > 0 &&
           ranges_find(&module->cancellation, address, NULL) != NULL;
}

/* Converts through the loaded segment that holds `from`, an offset or else an address. */
static bool convert(struct symbol_module *base, bool from_offset, uint64_t from, uint64_t *to)
{
    struct elf_module *module = elf_module_of(base);
    if (module == NULL)
        return false;
    elf_module_lock(module);
    elf_module_check_files(module);
    bool found = false;
    GElf_Phdr segment;
    for (size_t cursor = 0;
         !found && module->file && elf_next_segment(module->file, PT_LOAD, &cursor, &segment);) {
        uint64_t inside = from - (from_offset ? segment.p_offset : segment.p_vaddr);
        found = inside < segment.p_filesz;
        if (found)
            *to = inside + (from_offset ? segment.p_vaddr : segment.p_offset);
    }
    elf_module_unlock(module);
    return found;
}

bool elf_module_address_of_offset(struct symbol_module *base, uint64_t offset, uint64_t *address)
{
    return convert(base, true, offset, address);
}

bool elf_module_offset_of_address(struct symbol_module *base, uint64_t address, uint64_t *offset)
{
    return convert(base, false, address, offset);
}

bool elf_module_find_export(struct symbol_module *base, const char *name, uint64_t *address,
                            uint64_t *size)
{
    struct elf_module *module = elf_module_of(base);
    if (module == NULL)
        return false;
    elf_module_lock(module);
    elf_module_check_files(module);
    struct symbol_reader reader;
    struct elf_symbol symbol;
    bool found = false;
    bool has_table = module->file != NULL && symbol_reader_open(&reader, module->file, SHT_DYNSYM);
    for (size_t i = 0; has_table && !found && symbol_reader_get(&reader, i, &symbol); i++)
        found = symbol.entry.st_shndx != SHN_UNDEF && strcmp(symbol.name, name) == 0;
    elf_module_unlock(module);
    *address = found ? symbol.entry.st_value : 0;
    *size = found ? symbol.entry.st_size : 0;
    return found;
}

struct symbol_linkage elf_module_linkage(struct symbol_module *base)
{
    struct elf_module *module = elf_module_of(base);
    if (module == NULL)
        return (struct symbol_linkage){0};
    elf_module_lock(module);
    if (!module->has_linkage) {
        elf_module_check_files(module);
        module->has_linkage = module->file != NULL;
        if (module->has_linkage)
            module->linkage = linkage_read(module->file);
    }
    struct symbol_linkage linkage = module->linkage;
    elf_module_unlock(module);
    return linkage;
}

static bool find_bias(const struct elf_file *file, uint64_t start, uint64_t end, uint64_t offset,
                      uint64_t *bias)
{
    GElf_Ehdr header;
    bool is_whole = start == 0 && offset == 0;
    *bias = 0;
    if (gelf_getehdr(file->elf, &header) == NULL || header.e_type == ET_EXEC || is_whole)
        return true;
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);) {
        if ((segment.p_flags & PF_X) && offset < segment.p_offset + segment.p_memsz &&
            offset + (end - start) > segment.p_offset) {
            *bias = start - offset + segment.p_offset - segment.p_vaddr;
            return true;
        }
    }
    return false;
}

bool elf_module_find_bias(struct symbol_module *base, uint64_t start, uint64_t end, uint64_t offset,
                          uint64_t *bias)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    bool is_found = module->file != NULL && find_bias(module->file, start, end, offset, bias);
    elf_module_unlock(module);
    return is_found;
}
