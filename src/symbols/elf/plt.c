#include "symbols/elf/plt.h"

#include <string.h>

#include "arch/arch.h"

/* The table slot that the stub at `address` jumps through, or 0. */
static uint64_t slot_of_stub(const struct elf_section *plt, uint64_t address)
{
    size_t size = plt->header.sh_entsize == ARCH_SHORT_PLT_STUB_SIZE ? ARCH_SHORT_PLT_STUB_SIZE
                                                                     : ARCH_PLT_STUB_SIZE;
    size_t stub = (address - plt->header.sh_addr) / size * size;
    if (stub + size > plt->header.sh_size)
        return 0;
    return arch_plt_slot(plt->bytes + stub, size, plt->header.sh_addr + stub);
}

static bool find_relocation(const struct elf_file *file, uint64_t slot, GElf_Rela *relocation)
{
    for (struct elf_section section = {0}; elf_next_section(file, &section);) {
        Elf_Data *data =
            section.header.sh_type == SHT_RELA ? elf_getdata(section.handle, NULL) : NULL;
        for (int i = 0; data != NULL && gelf_getrela(data, i, relocation) != NULL; i++) {
            if (relocation->r_offset == slot)
                return true;
        }
    }
    return false;
}

static uint64_t find_slot(const struct elf_file *file, uint64_t address)
{
    GElf_Ehdr header;
    if (gelf_getehdr(file->elf, &header) == NULL || header.e_machine != ARCH_ELF_MACHINE)
        return 0;
    for (struct elf_section section = {0}; elf_next_section(file, &section);) {
        if (address - section.header.sh_addr < section.header.sh_size &&
            (strncmp(section.name, ".plt", 4) == 0 || strcmp(section.name, ".iplt") == 0))
            return slot_of_stub(&section, address);
    }
    return 0;
}

const char *plt_target(const struct elf_file *file, const struct symbol_table *functions,
                       uint64_t address)
{
    uint64_t slot = find_slot(file, address);
    GElf_Rela relocation;
    if (slot == 0 || !find_relocation(file, slot, &relocation))
        return NULL;
    uint64_t start;
    if (GELF_R_TYPE(relocation.r_info) == ARCH_RELOCATION_IRELATIVE)
        return symbol_table_find(functions, relocation.r_addend, NULL, &start);

    struct symbol_reader reader;
    struct elf_symbol symbol;
    if (!symbol_reader_open(&reader, file, SHT_DYNSYM) ||
        !symbol_reader_get(&reader, GELF_R_SYM(relocation.r_info), &symbol))
        return NULL;
    return symbol.name[0] ? symbol.name : NULL;
}
