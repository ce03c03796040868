/* Signal-safe. */
#include "unwind/generated/gdb.h"

#include <elf.h>
#include <string.h>

enum { FIRST_ENTRY = 16, CHANGED_ENTRY = 8, MOST_ENTRIES = 4096, MOST_SYMBOLS = 100000 };

struct gdb_entry {
    uintptr_t next, previous, image;
    uint64_t size;
};

struct gdb_image {
    struct span bytes;
    Elf64_Ehdr header;
};

static bool read_at(struct generated_walk *walk, const struct gdb_image *image, uint64_t offset,
                    void *out, size_t size)
{
    return span_holds(image->bytes, image->bytes.start + offset, size) &&
           reader_bytes(walk, image->bytes.start + offset, out, size);
}

static bool read_section(struct generated_walk *walk, const struct gdb_image *image, size_t index,
                         Elf64_Shdr *section)
{
    return index < image->header.e_shnum &&
           read_at(walk, image, image->header.e_shoff + index * sizeof *section, section,
                   sizeof *section);
}

/* Opens the entry's image, and returns the index of its section with the code at `address`, or 0.
 */
static size_t find_code(struct generated_walk *walk, const struct gdb_entry *entry,
                        uintptr_t address, struct gdb_image *image)
{
    image->bytes = (struct span){entry->image, entry->image + entry->size};
    if (!read_at(walk, image, 0, &image->header, sizeof image->header) ||
        memcmp(image->header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    Elf64_Shdr section;
    for (size_t index = 1; read_section(walk, image, index, &section); index++)
        if (section.sh_flags & SHF_EXECINSTR && address - section.sh_addr < section.sh_size)
            return index;
    return 0;
}

/* An entry that was taken out of the list still leads to its image. */
static bool read_listed(struct generated_walk *walk, uintptr_t descriptor, uintptr_t at,
                        struct gdb_entry *entry)
{
    return reader_bytes(walk, at, entry, sizeof *entry) &&
           reader_word(walk, entry->previous ? entry->previous : descriptor + FIRST_ENTRY) == at;
}

/* Remembers the entry that a page's code was in, and for a while that an address is in none. */
static size_t find_image(struct generated_walk *walk, uintptr_t descriptor, uintptr_t address,
                         struct gdb_image *image)
{
    struct generated_memo *memos = walk->runtimes->lasting;
    uintptr_t at = reader_word(walk, descriptor + FIRST_ENTRY);
    if (at == 0)
        return 0;
    uint64_t page = reader_mix(descriptor, address / ARCH_SMALLEST_PAGE);
    uint64_t absent = reader_mix(reader_mix(at, reader_word(walk, descriptor + CHANGED_ENTRY)),
                                 reader_mix(address, (uint64_t)walk->now_ns >> 27));
    struct gdb_entry entry;
    size_t section = read_listed(walk, descriptor, memo_find(memos, page), &entry)
                         ? find_code(walk, &entry, address, image)
                         : 0;
    if (section != 0 || memo_find(walk->runtimes->recent, absent) != 0)
        return section;
    for (int left = MOST_ENTRIES; left > 0 && reader_bytes(walk, at, &entry, sizeof entry);
         left--) {
        section = find_code(walk, &entry, address, image);
        if (section != 0) {
            memo_set(memos, page, at);
            return section;
        }
        at = entry.next;
    }
    memo_set(walk->runtimes->recent, absent, 1);
    return 0;
}

/* Where the name of the function at `address` is, or 0. */
static uintptr_t find_name(struct generated_walk *walk, const struct gdb_image *image,
                           const Elf64_Shdr *table, size_t code_index, uintptr_t address)
{
    Elf64_Shdr code, names;
    Elf64_Sym symbol;
    if (!read_section(walk, image, code_index, &code) ||
        !read_section(walk, image, table->sh_link, &names))
        return 0;
    uint64_t value = address - (image->header.e_type == ET_REL ? code.sh_addr : 0);
    for (size_t i = 0;
         i < table->sh_size / sizeof symbol && i < MOST_SYMBOLS &&
         read_at(walk, image, table->sh_offset + i * sizeof symbol, &symbol, sizeof symbol);
         i++)
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx == code_index &&
            value - symbol.st_value < symbol.st_size && symbol.st_name < names.sh_size)
            return image->bytes.start + names.sh_offset + symbol.st_name;
    return 0;
}

static uint64_t define_symbol(struct generated_walk *walk, uintptr_t name)
{
    struct generated_function function = {0};
    generated_text_read(&function.name, walk, name, SIZE_MAX);
    uint64_t hash = 0;
    for (size_t i = 0; i < function.name.length; i++)
        hash = reader_mix(hash, (uint8_t)function.name.bytes[i]);
    if (function.name.length == 0)
        return 0;
    if (!walk->host->knows(walk, reader_id(hash)))
        walk->host->define_function(walk, reader_id(hash), &function);
    return reader_id(hash);
}

static struct gdb_code read_image(struct generated_walk *walk, const struct gdb_image *image,
                                  size_t code_index, uintptr_t address)
{
    static const char frames_name[] = ".eh_frame";
    struct gdb_code code = {0};
    Elf64_Shdr section, names = {0};
    read_section(walk, image, image->header.e_shstrndx, &names);
    for (size_t index = 1; read_section(walk, image, index, &section); index++) {
        if (section.sh_type == SHT_SYMTAB)
            code.id = define_symbol(walk, find_name(walk, image, &section, code_index, address));
        else if (section.sh_flags & SHF_ALLOC && !(section.sh_flags & SHF_EXECINSTR) &&
                 reader_text_is(walk, image->bytes.start + names.sh_offset + section.sh_name,
                                frames_name, sizeof frames_name - 1))
            code.tables =
                section.sh_addr ? section.sh_addr : image->bytes.start + section.sh_offset;
    }
    return code;
}

struct gdb_code gdb_find(struct generated_walk *walk, uintptr_t address)
{
    for (int i = 0; i < GENERATED_DESCRIPTORS; i++) {
        uintptr_t descriptor = walk->runtimes->descriptors[i];
        struct gdb_image image;
        size_t section = descriptor != 0 ? find_image(walk, descriptor, address, &image) : 0;
        if (section != 0)
            return read_image(walk, &image, section, address);
    }
    return (struct gdb_code){0};
}
