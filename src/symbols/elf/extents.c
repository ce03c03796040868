#include "symbols/elf/extents.h"

#include <dwarf.h>

#include "base/map.h"

/* Linkers use only encodings of a fixed size here. */
static uint64_t read_value(struct byte_reader *bytes, uint8_t encoding, size_t word_size)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    size_t size = (encoding & 7) == DW_EH_PE_absptr ? word_size : sizes[encoding & 7];
    bytes->failed |= size == 0;
    uint64_t value = bytes_number(bytes, size);
    if ((encoding & DW_EH_PE_signed) && size > 0 && size < sizeof value && value >> (8 * size - 1))
        value |= UINT64_MAX << (8 * size);
    return value;
}

/* How the functions under `cie` spell their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie, size_t word_size)
{
    if (cie->augmentation[0] != 'z' || cie->augmentation_data == NULL)
        return DW_EH_PE_absptr;
    struct byte_reader data = {cie->augmentation_data,
                               cie->augmentation_data + cie->augmentation_data_size, false};
    for (const char *letter = cie->augmentation + 1; *letter && data.at < data.end; letter++) {
        if (*letter == 'R')
            return *data.at;
        if (*letter == 'L')
            data.at++;
        if (*letter == 'P')
            read_value(&data, bytes_number(&data, 1), word_size);
        if (data.failed)
            return DW_EH_PE_omit;
    }
    return DW_EH_PE_absptr;
}

void extents_visit(const struct elf_file *file, const struct elf_section *section, bool is_eh_frame,
                   void (*visit)(void *context, const struct extent *extent), void *context)
{
    Elf_Data data = {.d_buf = (void *)section->bytes, .d_size = section->header.sh_size};
    size_t word_size = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4;
    VEC(Dwarf_CIE) commons = {0};
    struct map by_offset = {0};

    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next; dwarf_next_cfi((const unsigned char *)file->image, &data,
                                                    is_eh_frame, offset, &next, &entry) == 0;
         offset = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_insert(&by_offset, offset)->value = commons.count;
            VEC_PUSH(&commons, entry.cie);
            continue;
        }
        const struct map_entry *known = map_find(&by_offset, entry.fde.CIE_pointer);
        if (known == NULL || known->value >= commons.count)
            continue;
        struct extent extent = {.common = &commons.items[known->value]};
        uint8_t encoding = address_encoding(extent.common, word_size);
        struct byte_reader rest = {entry.fde.start, entry.fde.end, false};
        extent.start = read_value(&rest, encoding, word_size);
        extent.size = read_value(&rest, encoding, word_size);
        if ((encoding & 0x70) == DW_EH_PE_pcrel)
            extent.start += section->header.sh_addr + (entry.fde.start - section->bytes);
        if (extent.common->augmentation[0] == 'z')
            bytes_take(&rest, bytes_leb(&rest, false));
        extent.instructions = rest;
        if (!rest.failed)
            visit(context, &extent);
    }
    map_free(&by_offset);
    VEC_FREE(&commons);
}

static void add_extent(void *extents, const struct extent *extent)
{
    ranges_add(extents, extent->start, extent->start + extent->size, 0);
}

/* For a file without section headers: from where the index points, to the end of that segment. */
static bool find_by_index(const struct elf_file *file, struct elf_section *section)
{
    GElf_Phdr index;
    if (!elf_next_segment(file, PT_GNU_EH_FRAME, &(size_t){0}, &index) ||
        index.p_offset > file->size)
        return false;
    const uint8_t *image = (const uint8_t *)file->image;
    struct byte_reader header = {image + index.p_offset, image + file->size, false};
    uint8_t encoding = bytes_number(&header, 4) >> 8;
    uint64_t address = index.p_vaddr + 4 + read_value(&header, encoding, sizeof address);
    if (header.failed || (encoding & 0x70) != DW_EH_PE_pcrel)
        return false;
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);) {
        uint64_t inside = address - segment.p_vaddr;
        if (inside < segment.p_filesz && segment.p_offset <= file->size &&
            segment.p_filesz <= file->size - segment.p_offset) {
            *section = (struct elf_section){
                .header = {.sh_addr = address, .sh_size = segment.p_filesz - inside},
                .bytes = image + segment.p_offset + inside};
            return true;
        }
    }
    return false;
}

void extents_read(const struct elf_file *file, struct ranges *extents)
{
    struct elf_section section;
    if (elf_section_named(file, ".eh_frame", &section) || find_by_index(file, &section))
        extents_visit(file, &section, true, add_extent, extents);
    ranges_seal(extents);
}
