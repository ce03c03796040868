#include "symbols/elf/plt.h"

#include <string.h>

#include "arch/disassembly.h"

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

/* The table slot that the stub at `address` jumps through, or 0. */
static uint64_t find_slot(const struct elf_file *file, const struct arch_instruction_set *set,
                          uint64_t address)
{
    for (struct elf_section section = {0}; elf_next_section(file, &section);) {
        if (address - section.header.sh_addr < section.header.sh_size &&
            (strncmp(section.name, ".plt", 4) == 0 || strcmp(section.name, ".iplt") == 0))
            return set->plt_slot(section.bytes, section.header.sh_size, section.header.sh_addr,
                                 section.header.sh_entsize, address - section.header.sh_addr);
    }
    return 0;
}

const char *plt_target(const struct elf_file *file, const struct symbol_table *functions,
                       uint64_t address)
{
    GElf_Ehdr header;
    const struct arch_instruction_set *set =
        gelf_getehdr(file->elf, &header) != NULL ? arch_instruction_set(header.e_machine) : NULL;
    uint64_t slot = set != NULL ? find_slot(file, set, address) : 0;
    GElf_Rela relocation;
    if (slot == 0 || !find_relocation(file, slot, &relocation))
        return NULL;
    uint64_t start;
    if (GELF_R_TYPE(relocation.r_info) == set->irelative)
        return symbol_table_find(functions, relocation.r_addend, NULL, &start);

    struct symbol_reader reader;
    struct elf_symbol symbol;
    if (!symbol_reader_open(&reader, file, SHT_DYNSYM) ||
        !symbol_reader_get(&reader, GELF_R_SYM(relocation.r_info), &symbol))
        return NULL;
    return symbol.name[0] ? symbol.name : NULL;
}
