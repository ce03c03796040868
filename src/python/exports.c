/* Signal-safe. */
#include "python/exports.h"

#include <elf.h>
#include <string.h>

enum { MOST_HEADERS = 32 };

bool python_exports_open(struct python_exports *exports, const struct python_reader *reader,
                         uintptr_t header)
{
    Elf64_Ehdr elf;
    if (!python_read(reader, header, &elf, sizeof elf) ||
        memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    *exports = (struct python_exports){.reader = reader, .extent = {header, header}};
    uintptr_t dynamic = 0, index = 0;
    for (size_t i = 0; i < elf.e_phnum && i < MOST_HEADERS; i++) {
        Elf64_Phdr segment;
        if (!python_read(reader, header + elf.e_phoff + i * sizeof segment, &segment,
                         sizeof segment))
            return false;
        if (segment.p_type == PT_LOAD && exports->extent.end == header)
            exports->bias = header - (segment.p_vaddr - segment.p_offset);
        uintptr_t start = exports->bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
            exports->data = (struct span){start, start + segment.p_filesz};
        if (segment.p_type == PT_LOAD)
            exports->extent.end = start + segment.p_memsz;
        else if (segment.p_type == PT_DYNAMIC)
            dynamic = segment.p_vaddr;
        else if (segment.p_type == PT_GNU_EH_FRAME)
            index = segment.p_vaddr;
    }
    exports->unwind_index = index != 0 ? exports->bias + index : 0;
    exports->table = (struct export_table){reader->read, reader->source, .bias = exports->bias};
    return dynamic != 0 &&
           export_table_open(&exports->table, exports->bias + dynamic, exports->extent);
}
