/* An ELF module's machine code. */
#include "symbols/elf_module/private.h"

bool elf_module_function_bounds(struct symbol_module *base, uint64_t address, uint64_t *start,
                                uint64_t *end)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    elf_module_check_files(module);
    elf_module_load_functions(module);
    const struct elf_tables *tables = &module->tables;
    const struct ranges *const best_first[] = {&tables->functions.ranges, &tables->extents,
                                               &tables->functions.labels};
    const struct address_range *function = NULL;
    for (size_t i = 0; function == NULL && i < COUNT_OF(best_first); i++)
        function = ranges_find(best_first[i], address, NULL);
    struct go_function in_go;
    struct address_range go_range;
    if (function == NULL && go_function_find(elf_module_go_tables(module), address, &in_go)) {
        go_range = (struct address_range){.low = in_go.start, .high = in_go.end};
        function = &go_range;
    }
    if (function == NULL)
        function = elf_module_infer_function(module, address);
    if (function != NULL) {
        *start = function->low;
        *end = function->high;
    }
    elf_module_unlock(module);
    return function != NULL;
}

static bool copy_code(const struct elf_file *file, int machine, uint64_t start, uint64_t end,
                      struct buffer *out)
{
    GElf_Ehdr header;
    if (gelf_getehdr(file->elf, &header) == NULL || header.e_machine != machine)
        return false;
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);) {
        if (start >= segment.p_vaddr && start < end && end - segment.p_vaddr <= segment.p_filesz &&
            segment.p_offset <= file->size && segment.p_filesz <= file->size - segment.p_offset) {
            buffer_put(out, file->image + segment.p_offset + (start - segment.p_vaddr),
                       end - start);
            return true;
        }
    }
    return false;
}

bool elf_module_copy_code(struct symbol_module *base, int machine, uint64_t start, uint64_t end,
                          struct buffer *out)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    elf_module_check_files(module);
    bool is_copied = module->file != NULL && copy_code(module->file, machine, start, end, out) &&
                     elf_module_check_files(module);
    elf_module_unlock(module);
    return is_copied;
}
