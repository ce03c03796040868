#include "symbols/elf/resident.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/proc.h"
#include "symbols/elf/image_builder.h"

enum { MOST_SEGMENTS = 32, LARGEST_COPY = 256 << 20 };

struct elf_file *resident_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (header == NULL)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return elf_file_adopt(memcpy(xmalloc(size), header, size), size);
}

struct loaded_image {
    pid_t pid;
    uint64_t bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    struct elf_builder builder;
};

static const Elf64_Phdr *segment_of_type(const struct loaded_image *loaded, Elf64_Word type)
{
    for (size_t i = 0; i < loaded->header.e_phnum; i++) {
        if (loaded->segments[i].p_type == type)
            return &loaded->segments[i];
    }
    return NULL;
}

static bool read_headers(struct loaded_image *loaded, uint64_t base)
{
    Elf64_Ehdr *header = &loaded->header;
    if (!proc_read_memory(loaded->pid, base, header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phnum > MOST_SEGMENTS ||
        !proc_read_memory(loaded->pid, base + header->e_phoff, loaded->segments,
                          header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    const Elf64_Phdr *first = segment_of_type(loaded, PT_LOAD);
    if (first == NULL || first->p_offset != 0 || first->p_filesz < sizeof *header)
        return false;
    loaded->bias = base - first->p_vaddr;
    return true;
}

/* Puts each read-only segment where it was in the file. */
static bool copy_segments(struct loaded_image *loaded)
{
    struct buffer *image = &loaded->builder.image;
    for (size_t i = 0; i < loaded->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->segments[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W))
            continue;
        if (segment->p_offset > LARGEST_COPY || segment->p_filesz > LARGEST_COPY)
            return false;
        size_t end = segment->p_offset + segment->p_filesz;
        if (end > image->size) {
            memset(buffer_reserve(image, end - image->size), 0, end - image->size);
            image->size = end;
        }
        if (!proc_read_memory(loaded->pid, loaded->bias + segment->p_vaddr,
                              image->data + segment->p_offset, segment->p_filesz))
            return false;
    }
    return image->size >= sizeof loaded->header;
}

/* A section from `address` to the end of its segment; empty if no segment holds it. */
static Elf64_Shdr section_at(const struct loaded_image *loaded, Elf64_Word type, uint64_t address)
{
    for (size_t i = 0; i < loaded->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->segments[i];
        uint64_t inside = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && inside < segment->p_filesz)
            return (Elf64_Shdr){.sh_type = type,
                                .sh_addr = address,
                                .sh_offset = segment->p_offset + inside,
                                .sh_size = segment->p_filesz - inside};
    }
    return (Elf64_Shdr){.sh_type = type};
}

/* The loader has relocated the addresses among these values. */
static uint64_t dynamic_value(const struct loaded_image *loaded, Elf64_Sxword tag)
{
    const Elf64_Phdr *dynamic = segment_of_type(loaded, PT_DYNAMIC);
    Elf64_Dyn entry;
    for (size_t at = 0; dynamic != NULL && at < dynamic->p_filesz; at += sizeof entry) {
        if (!proc_read_memory(loaded->pid, loaded->bias + dynamic->p_vaddr + at, &entry,
                              sizeof entry) ||
            entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == tag)
            return entry.d_un.d_val - (entry.d_un.d_val >= loaded->bias ? loaded->bias : 0);
    }
    return 0;
}

static void describe_symbols(struct loaded_image *loaded)
{
    /* Nothing states the table's size; it ends where the next of these begins. */
    static const Elf64_Sxword neighbours[] = {DT_STRTAB, DT_VERSYM, DT_HASH, DT_GNU_HASH};
    Elf64_Shdr strings = section_at(loaded, SHT_STRTAB, dynamic_value(loaded, DT_STRTAB));
    Elf64_Shdr symbols = section_at(loaded, SHT_DYNSYM, dynamic_value(loaded, DT_SYMTAB));
    uint64_t strings_size = dynamic_value(loaded, DT_STRSZ);
    if (strings_size < strings.sh_size)
        strings.sh_size = strings_size;
    for (size_t i = 0; i < COUNT_OF(neighbours); i++) {
        uint64_t distance = dynamic_value(loaded, neighbours[i]) - symbols.sh_addr;
        if (distance < symbols.sh_size)
            symbols.sh_size = distance;
    }
    symbols.sh_entsize = sizeof(Elf64_Sym);
    symbols.sh_size -= symbols.sh_size % symbols.sh_entsize;
    symbols.sh_link = elf_builder_add(&loaded->builder, ".dynstr", strings);
    elf_builder_add(&loaded->builder, ".dynsym", symbols);
}

static void describe_notes_and_unwind_tables(struct loaded_image *loaded)
{
    for (size_t i = 0; i < loaded->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->segments[i];
        int32_t distance; /* To .eh_frame, stored after the index's four bytes of header. */
        uint64_t stored_at = segment->p_vaddr + 4;
        if (segment->p_type == PT_NOTE)
            elf_builder_add(&loaded->builder, ".note",
                            (Elf64_Shdr){.sh_type = SHT_NOTE,
                                         .sh_offset = segment->p_offset,
                                         .sh_size = segment->p_filesz,
                                         .sh_addralign = segment->p_align});
        if (segment->p_type == PT_GNU_EH_FRAME &&
            proc_read_memory(loaded->pid, loaded->bias + stored_at, &distance, sizeof distance))
            elf_builder_add(&loaded->builder, ".eh_frame",
                            section_at(loaded, SHT_PROGBITS, stored_at + distance));
    }
}

struct elf_file *resident_copy(pid_t pid, uint64_t base)
{
    struct loaded_image loaded = {.pid = pid};
    if (!read_headers(&loaded, base) || !copy_segments(&loaded)) {
        buffer_free(&loaded.builder.image);
        return NULL;
    }
    describe_symbols(&loaded);
    describe_notes_and_unwind_tables(&loaded);
    return elf_builder_finish(&loaded.builder);
}
