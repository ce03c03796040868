#include "symbols/elf/image_builder.h"

#include <string.h>

Elf64_Word elf_builder_add(struct elf_builder *builder, const char *name, Elf64_Shdr header)
{
    if (builder->sections.count == 0) {
        VEC_PUSH(&builder->sections, {0});
        buffer_putc(&builder->names, '\0');
    }
    header.sh_name = builder->names.size;
    buffer_put(&builder->names, name, strlen(name) + 1);
    VEC_PUSH(&builder->sections, header);
    return builder->sections.count - 1;
}

struct elf_file *elf_builder_finish(struct elf_builder *builder)
{
    struct buffer *image = &builder->image;
    Elf64_Word names = elf_builder_add(
        builder, ".shstrtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = image->size});
    builder->sections.items[names].sh_size = builder->names.size;
    buffer_put(image, builder->names.data, builder->names.size);
    while (image->size % _Alignof(Elf64_Shdr) != 0)
        buffer_putc(image, '\0');

    Elf64_Ehdr header;
    memcpy(&header, image->data, sizeof header);
    header.e_shoff = image->size;
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = builder->sections.count;
    header.e_shstrndx = names;
    memcpy(image->data, &header, sizeof header);
    buffer_put(image, builder->sections.items, builder->sections.count * sizeof(Elf64_Shdr));

    buffer_free(&builder->names);
    VEC_FREE(&builder->sections);
    return elf_file_adopt(xreallocarray(image->data, image->size, 1), image->size);
}
