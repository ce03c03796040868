/* Signal-safe. */
#include "python/exports.h"

#include <elf.h>
#include <string.h>

enum { MOST_HEADERS = 32, MOST_ENTRIES = 512, LONGEST_CHAIN = 4096, NAME_SIZE = 64 };

/* glibc's loader relocates these addresses in place, and musl's does not. */
static void take_entry(struct python_exports *exports, const Elf64_Dyn *entry)
{
    uintptr_t address = entry->d_un.d_ptr;
    address += address < exports->bias ? exports->bias : 0;
    if (!span_holds(exports->extent, address, 1))
        return;
    if (entry->d_tag == DT_SYMTAB)
        exports->symbols = address;
    else if (entry->d_tag == DT_STRTAB)
        exports->names = address;
    else if (entry->d_tag == DT_GNU_HASH)
        exports->gnu_hash = address;
    else if (entry->d_tag == DT_HASH)
        exports->old_hash = address;
}

static void read_dynamic(struct python_exports *exports, struct span section)
{
    Elf64_Dyn entries[32];
    size_t total = (section.end - section.start) / sizeof *entries;
    for (size_t done = 0, count; done < total && done < MOST_ENTRIES; done += count) {
        count = total - done < 32 ? total - done : 32;
        if (!python_read(exports->reader, section.start + done * sizeof *entries, entries,
                         count * sizeof *entries))
            return;
        for (size_t i = 0; i < count; i++)
            take_entry(exports, &entries[i]);
    }
}

bool python_exports_open(struct python_exports *exports, const struct python_reader *reader,
                         uintptr_t header)
{
    Elf64_Ehdr elf;
    if (!python_read(reader, header, &elf, sizeof elf) ||
        memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    *exports = (struct python_exports){.reader = reader, .extent = {header, header}};
    struct span dynamic = {0};
    uintptr_t index = 0;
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
            dynamic = (struct span){segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
        else if (segment.p_type == PT_GNU_EH_FRAME)
            index = segment.p_vaddr;
    }
    exports->unwind_index = index != 0 ? exports->bias + index : 0;
    read_dynamic(exports,
                 (struct span){exports->bias + dynamic.start, exports->bias + dynamic.end});
    return exports->symbols != 0 && exports->names != 0 &&
           (exports->gnu_hash != 0 || exports->old_hash != 0);
}

static uint32_t read_number(const struct python_exports *exports, uintptr_t table, uint64_t index)
{
    uint32_t number;
    return python_read(exports->reader, table + index * sizeof number, &number, sizeof number)
               ? number
               : 0;
}

static struct span definition(const struct python_exports *exports, uint32_t index,
                              const char *name)
{
    Elf64_Sym symbol;
    char found[NAME_SIZE];
    size_t size = strnlen(name, NAME_SIZE - 1) + 1;
    if (!python_read(exports->reader, exports->symbols + index * sizeof symbol, &symbol,
                     sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF ||
        !python_read(exports->reader, exports->names + symbol.st_name, found, size) ||
        memcmp(found, name, size) != 0)
        return (struct span){0};
    uintptr_t start = exports->bias + symbol.st_value;
    return (struct span){start, start + symbol.st_size};
}

static struct span find_by_gnu_hash(const struct python_exports *exports, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter != '\0'; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    struct {
        uint32_t bucket_count, first_hashed, filter_words, shift;
    } head;
    if (!python_read(exports->reader, exports->gnu_hash, &head, sizeof head) ||
        head.bucket_count == 0)
        return (struct span){0};
    uintptr_t buckets = exports->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t);
    uint32_t index = read_number(exports, buckets, hash % head.bucket_count);
    for (int steps = 0; index >= head.first_hashed && index != 0 && steps < LONGEST_CHAIN;
         steps++, index++) {
        uint32_t entry =
            read_number(exports, buckets, (uint64_t)head.bucket_count + index - head.first_hashed);
        struct span found =
            (entry | 1) == (hash | 1) ? definition(exports, index, name) : (struct span){0};
        if (found.start != 0 || entry & 1)
            return found;
    }
    return (struct span){0};
}

static struct span find_by_old_hash(const struct python_exports *exports, const char *name)
{
    uint32_t hash = 0;
    for (const char *letter = name; *letter != '\0'; letter++) {
        hash = (hash << 4) + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t bucket_count = read_number(exports, exports->old_hash, 0);
    uint32_t index =
        bucket_count != 0 ? read_number(exports, exports->old_hash, 2 + hash % bucket_count) : 0;
    struct span found = {0};
    for (int steps = 0; index != 0 && found.start == 0 && steps < LONGEST_CHAIN; steps++) {
        found = definition(exports, index, name);
        index = read_number(exports, exports->old_hash, 2 + bucket_count + index);
    }
    return found;
}

struct span python_exports_find(const struct python_exports *exports, const char *name)
{
    return exports->gnu_hash != 0 ? find_by_gnu_hash(exports, name)
                                  : find_by_old_hash(exports, name);
}
