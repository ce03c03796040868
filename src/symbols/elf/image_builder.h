/* image_builder.h: assembles a 64-bit ELF file in memory, to give libelf and libdw sections that no
 * file holds in a form they can read. One thread at a time; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_IMAGE_BUILDER_H
#define SONDE_SYMBOLS_ELF_IMAGE_BUILDER_H

#include "base/buffer.h"
#include "base/memory.h"
#include "symbols/elf/elf_file.h"

struct elf_builder {
    struct buffer image; /* The caller puts an Elf64_Ehdr first, then the contents. */
    struct buffer names;
    VEC(Elf64_Shdr) sections;
};

/* Describes contents that are in the image. Returns the section's index. */
Elf64_Word elf_builder_add(struct elf_builder *builder, const char *name, Elf64_Shdr header);

/* Appends the section table and frees the builder. NULL if the result is not ELF. */
struct elf_file *elf_builder_finish(struct elf_builder *builder);

#endif
