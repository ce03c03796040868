/* Finds Go's tables in a file. Their header is known by its first bytes. The runtime's record of
 * the module points to it, and says where the code and the inlined calls are. */
#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "base/memory.h"
#include "symbols/go/go_tables.h"

enum {
    MAGIC_1_18 = 0xf0,
    MAGIC_1_20 = 0xf1,
    WORD = sizeof(uint64_t),
    /* Words of the module's record. That of the functions' data moves between releases. */
    RECORD_NAMES = 1,
    RECORD_TEXT = 22,
    RECORD_FIRST_DATA = 38,
    RECORD_WORDS = 48,
    /* A program may carry other Go programs as data. Each try reads much of the file. */
    MOST_TRIES = 64,
};

struct go_search {
    const struct elf_file *file;
    struct byte_reader relocations;
    int tries_left;
    struct go_tables *tables;
};

static struct byte_reader segment_bytes(const struct elf_file *file, const GElf_Phdr *segment)
{
    const uint8_t *image = (const uint8_t *)file->image;
    uint64_t offset = MIN(segment->p_offset, file->size);
    return (struct byte_reader){
        .at = image + offset, .end = image + offset + MIN(segment->p_filesz, file->size - offset)};
}

/* Up to the end of the segment. */
static struct byte_reader bytes_at(const struct elf_file *file, uint64_t address)
{
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);)
        if (address - segment.p_vaddr < segment.p_filesz)
            return go_bytes_from(segment_bytes(file, &segment), address - segment.p_vaddr);
    return segment_bytes(file, &(GElf_Phdr){0});
}

static struct byte_reader find_relocations(const struct elf_file *file)
{
    GElf_Phdr segment;
    uint64_t address = 0, size = 0;
    if (elf_next_segment(file, PT_DYNAMIC, &(size_t){0}, &segment)) {
        struct byte_reader entries = segment_bytes(file, &segment);
        for (uint64_t tag; (tag = bytes_number(&entries, WORD)) != DT_NULL;) {
            uint64_t value = bytes_number(&entries, WORD);
            address = tag == DT_RELA ? value : address;
            size = tag == DT_RELASZ ? value : size;
        }
    }
    struct byte_reader bytes = bytes_at(file, address);
    return bytes_take(&bytes, size);
}

/* Some linkers leave a pointer 0 in the file, with its value only in a relocation. */
static bool next_pointer(struct byte_reader *relocations, Elf64_Rela *pointer)
{
    while ((size_t)(relocations->end - relocations->at) >= sizeof *pointer) {
        memcpy(pointer, bytes_take(relocations, sizeof *pointer).at, sizeof *pointer);
        if (ELF64_R_TYPE(pointer->r_info) == ARCH_RELOCATION_RELATIVE)
            return true;
    }
    return false;
}

static void read_record(const struct go_search *search, uint64_t address,
                        uint64_t record[RECORD_WORDS])
{
    struct byte_reader bytes = bytes_at(search->file, address);
    for (size_t i = 0; i < RECORD_WORDS; i++)
        record[i] = bytes_number(&bytes, WORD);
    Elf64_Rela pointer;
    for (struct byte_reader rest = search->relocations; next_pointer(&rest, &pointer);)
        if ((pointer.r_offset - address) / WORD < RECORD_WORDS)
            record[(pointer.r_offset - address) / WORD] = (uint64_t)pointer.r_addend;
}

/* Whether nearly all of the first functions that have inlined calls find them. */
static bool has_function_data(const struct go_tables *tables)
{
    enum { MOST_READ = 4096, MOST_TRIED = 32 };
    int tried = 0, sound = 0;
    for (uint64_t i = 0; i < MIN(tables->function_count, MOST_READ) && tried < MOST_TRIED; i++) {
        struct go_function function;
        if (go_function_at(tables, i, &function) && function.inline_table != 0) {
            tried++;
            sound += go_has_inlined_call(tables, &function);
        }
    }
    return sound * 4 > tried * 3;
}

static bool try_record(struct go_search *search, uint64_t header_address, uint64_t record_address)
{
    search->tries_left--;
    uint64_t record[RECORD_WORDS];
    read_record(search, record_address, record);
    struct byte_reader all = bytes_at(search->file, header_address), header = all;
    struct go_tables tables = {.text = record[RECORD_TEXT]};
    tables.has_start_lines = (uint8_t)bytes_number(&header, 6) == MAGIC_1_20;
    tables.instruction_size = (uint8_t)bytes_number(&header, 2);
    tables.function_count = bytes_number(&header, WORD);
    bytes_take(&header, 2 * (uint64_t)WORD); /* The count of files, and a word that is 0 by now. */
    struct byte_reader *const parts[] = {&tables.names, &tables.units, &tables.files,
                                         &tables.values, &tables.functions};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = go_bytes_from(all, bytes_number(&header, WORD));
    if (header.failed ||
        record[RECORD_NAMES] != header_address + (uint64_t)(tables.names.at - all.at) ||
        tables.function_count >= (uint64_t)(tables.functions.end - tables.functions.at) / WORD)
        return false;
    for (size_t i = RECORD_FIRST_DATA; i <= RECORD_WORDS; i++) {
        tables.function_data =
            i < RECORD_WORDS ? bytes_at(search->file, record[i]) : bytes_take(&all, 0);
        if (has_function_data(&tables))
            break;
    }
    *search->tables = tables;
    return true;
}

static bool try_header(struct go_search *search, uint64_t address)
{
    search->tries_left--;
    Elf64_Rela pointer;
    for (struct byte_reader rest = search->relocations;
         search->tries_left > 0 && next_pointer(&rest, &pointer);)
        if ((uint64_t)pointer.r_addend == address && try_record(search, address, pointer.r_offset))
            return true;
    GElf_Phdr segment;
    for (size_t cursor = 0; elf_next_segment(search->file, PT_LOAD, &cursor, &segment);) {
        if ((segment.p_flags & PF_W) == 0)
            continue;
        search->tries_left--;
        struct byte_reader bytes = segment_bytes(search->file, &segment);
        for (const uint8_t *at = bytes.at;
             search->tries_left > 0 &&
             (at = memmem(at, (size_t)(bytes.end - at), &address, WORD)) != NULL;
             at++)
            if (try_record(search, address, segment.p_vaddr + (uint64_t)(at - bytes.at)))
                return true;
    }
    return false;
}

/* A magic number, two zeros, the size of the shortest instruction and that of a pointer. */
static bool is_header(struct byte_reader bytes)
{
    uint64_t version = bytes_number(&bytes, 1);
    return (version == MAGIC_1_18 || version == MAGIC_1_20) &&
           bytes_number(&bytes, 5) == 0xffffff && bytes_number(&bytes, 1) - 1 < 4 &&
           bytes_number(&bytes, 1) == WORD;
}

static void search_segments(struct go_search *search)
{
    GElf_Phdr segment;
    for (size_t cursor = 0;
         search->tries_left-- > 0 && elf_next_segment(search->file, PT_LOAD, &cursor, &segment);) {
        struct byte_reader bytes = segment_bytes(search->file, &segment);
        uint64_t size = (uint64_t)(bytes.end - bytes.at);
        for (uint64_t at = -segment.p_vaddr % WORD; at < size && search->tries_left > 0; at += WORD)
            if (is_header(go_bytes_from(bytes, at)) && try_header(search, segment.p_vaddr + at))
                return;
    }
}

void go_tables_find(const struct elf_file *file, struct go_tables *tables)
{
    *tables = (struct go_tables){0};
    struct elf_section section;
    bool has_section = elf_section_named(file, ".gopclntab", &section) ||
                       elf_section_named(file, ".data.rel.ro.gopclntab", &section);
    /* Other linkers merge that section into their own. */
    if (!has_section && !elf_section_named(file, ".go.buildinfo", &section) &&
        elf_section_named(file, ".text", &section))
        return;
    struct go_search search = {file, find_relocations(file), MOST_TRIES, tables};
    if (has_section && is_header(bytes_at(file, section.header.sh_addr)) &&
        try_header(&search, section.header.sh_addr))
        return;
    search_segments(&search);
    elf_file_evict(file);
}
