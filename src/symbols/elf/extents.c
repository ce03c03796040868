#include "symbols/elf/extents.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "base/map.h"

struct cursor {
    const uint8_t *at, *end;
    size_t word_size;
};

/* Linkers use only encodings of a fixed size here. */
static bool read_value(struct cursor *cursor, uint8_t encoding, uint64_t *value)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    size_t size = (encoding & 7) == DW_EH_PE_absptr ? cursor->word_size : sizes[encoding & 7];
    if (size == 0 || cursor->end - cursor->at < (ptrdiff_t)size)
        return false;
    *value = 0;
    memcpy(value, cursor->at, size);
    cursor->at += size;
    if ((encoding & DW_EH_PE_signed) && size < sizeof *value && *value >> (8 * size - 1))
        *value |= UINT64_MAX << (8 * size);
    return true;
}

/* How the functions under `cie` spell their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie, size_t word_size)
{
    if (cie->augmentation[0] != 'z' || cie->augmentation_data == NULL)
        return DW_EH_PE_absptr;
    struct cursor data = {cie->augmentation_data,
                          cie->augmentation_data + cie->augmentation_data_size, word_size};
    for (const char *letter = cie->augmentation + 1; *letter && data.at < data.end; letter++) {
        uint64_t personality;
        if (*letter == 'R')
            return *data.at;
        if (*letter == 'L')
            data.at++;
        if (*letter == 'P' && !read_value(&data, *data.at++, &personality))
            return DW_EH_PE_omit;
    }
    return DW_EH_PE_absptr;
}

void extents_read(const struct elf_file *file, struct ranges *extents)
{
    struct elf_section section;
    if (!elf_section_named(file, ".eh_frame", &section))
        return;
    Elf_Data data = {.d_buf = (void *)section.bytes, .d_size = section.header.sh_size};
    size_t word_size = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4;
    struct map encodings = {0}; /* By the offset of their CIE. */

    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next; dwarf_next_cfi((const unsigned char *)file->image, &data, true,
                                                    offset, &next, &entry) == 0;
         offset = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            map_insert(&encodings, offset)->value = address_encoding(&entry.cie, word_size);
            continue;
        }
        const struct map_entry *encoding = map_find(&encodings, entry.fde.CIE_pointer);
        struct cursor cursor = {entry.fde.start, entry.fde.end, word_size};
        uint64_t start;
        uint64_t size;
        if (encoding == NULL || !read_value(&cursor, encoding->value, &start) ||
            !read_value(&cursor, encoding->value, &size))
            continue;
        if ((encoding->value & 0x70) == DW_EH_PE_pcrel)
            start += section.header.sh_addr + (entry.fde.start - section.bytes);
        ranges_add(extents, start, start + size, 0);
    }
    map_free(&encodings);
    ranges_seal(extents);
}
