/* Executables and libraries: symbol tables, stubs, unwind tables and compressed sections. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "symbols/elf/extents.h"
#include "symbols/elf/inflate.h"
#include "symbols/elf/linkage.h"
#include "symbols/elf/plt.h"

static void look_up_code(const struct elf_file *file, const struct symbol_table *functions)
{
    for (struct elf_section section = {0}; elf_next_section(file, &section);) {
        uint64_t address = section.header.sh_addr + section.header.sh_size - 1;
        uint64_t start;
        if (symbol_table_find(functions, address, "main", &start) != NULL && start > address)
            abort();
        plt_target(file, functions, address);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf_file *file = size ? elf_file_adopt(memcpy(xmalloc(size), data, size), size) : NULL;
    if (file == NULL)
        return 0;
    struct ranges extents = {0};
    struct symbol_table table = {0};
    extents_read(file, &extents);
    symbol_table_add_functions(&table, file, &extents);
    symbol_table_add_variables(&table, file);
    symbol_table_seal(&table);
    look_up_code(file, &table);
    linkage_read(file);
    elf_file_close(inflate_debug_sections(file));
    elf_file_close(inflate_mini_debug_info(file));
    symbol_table_free(&table);
    ranges_free(&extents);
    elf_file_close(file);
    return 0;
}
