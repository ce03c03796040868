/* Signal-safe. */
#include "agent/unwind/describe.h"

#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/os/text.h"

enum { WINDOW_SIZE = 128, FINGERPRINT_SIZE = 32 };

/* An object's program headers. `memory` is NULL if it can be read in place. */
struct program_headers {
    struct memory *memory;
    uintptr_t bias;
    struct span table;
};

static bool read_bytes(struct memory *memory, void *out, uintptr_t address, size_t size)
{
    if (memory == NULL) {
        memcpy(out, (const void *)address, size);
        return true;
    }
    for (size_t i = 0; i < size; i++) {
        const uint8_t *byte = memory_fetch(memory, address + i);
        if (byte == NULL)
            return false;
        ((uint8_t *)out)[i] = *byte;
    }
    return true;
}

/* Steps through the headers, from `*at` = 0, and gives their addresses as at run time. */
static bool next_header(const struct program_headers *headers, uintptr_t *at, Elf64_Phdr *header)
{
    *at = *at == 0 ? headers->table.start : *at + sizeof *header;
    if (*at >= headers->table.end || !read_bytes(headers->memory, header, *at, sizeof *header))
        return false;
    header->p_vaddr += headers->bias;
    return true;
}

/* Whether an ELF header is at `address`, and is that of the object with this dynamic section. */
static bool find_headers_at(struct program_headers *headers, uintptr_t address, uintptr_t dynamic)
{
    Elf64_Ehdr elf;
    bool in_place = headers->memory == NULL;
    if (address % ARCH_PAGE_SIZE != 0 || (in_place && !kernel_can_read(address)) ||
        !read_bytes(headers->memory, &elf, address, sizeof elf) ||
        text_after((const char *)elf.e_ident, ELFMAG) == NULL || elf.e_phoff > UINT32_MAX)
        return false;
    uintptr_t first = address + elf.e_phoff, end = first + elf.e_phnum * sizeof(Elf64_Phdr);
    if (in_place && end > address + ARCH_PAGE_SIZE &&
        (!kernel_can_read(first) || !kernel_can_read(end - 8)))
        return false;
    headers->table = (struct span){first, end};
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(headers, &at, &header);)
        if (header.p_type == PT_DYNAMIC)
            return header.p_vaddr == dynamic;
    return false;
}

static bool find_headers(struct program_headers *headers, const struct description *is,
                         uintptr_t dynamic)
{
    if (is->role == OBJECT_EXECUTABLE) {
        uintptr_t first = getauxval(AT_PHDR);
        headers->table = (struct span){first, first + getauxval(AT_PHNUM) * sizeof(Elf64_Phdr)};
        return true;
    }
    if (find_headers_at(headers, is->range.start, dynamic))
        return true;
    /* An object with holes is found one segment at a time. Another may lie at its bias. */
    struct dl_find_object first;
    return _dl_find_object((void *)is->bias, &first) == 0 && first.dlfo_link_map == is->map &&
           find_headers_at(headers, is->bias, dynamic);
}

static struct span readable_around(const struct program_headers *headers, uintptr_t address)
{
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(headers, &at, &header);)
        if (header.p_type == PT_LOAD && (header.p_flags & PF_R) &&
            address - header.p_vaddr < header.p_filesz)
            return (struct span){header.p_vaddr, header.p_vaddr + header.p_filesz};
    return (struct span){0};
}

static void read_build_id(struct description *is, struct memory_cursor notes)
{
    while (notes.at < notes.end && !notes.failed && is->build_id.end == 0) {
        uint64_t name_size = cursor_unsigned(&notes, 4), size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        struct memory_cursor name = cursor_take(&notes, (name_size + 3) / 4 * 4);
        struct memory_cursor id = cursor_take(&notes, (size + 3) / 4 * 4);
        if (!notes.failed && type == NT_GNU_BUILD_ID && size >= 8 &&
            cursor_unsigned(&name, 4) == ('G' | 'N' << 8 | 'U' << 16))
            is->build_id = (struct span){id.at, id.at + size};
    }
}

static void widen(struct span *span, const Elf64_Phdr *header)
{
    if (span->end == 0)
        span->start = header->p_vaddr;
    span->end = header->p_vaddr + header->p_memsz;
}

static void read_segments(struct description *is, const struct program_headers *headers)
{
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(headers, &at, &header);) {
        if (header.p_type == PT_LOAD)
            widen(&is->extent, &header);
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X)) {
            /* There may be a hole between two executable segments. */
            is->text_is_readable = is->text.end == 0 && (header.p_flags & PF_R);
            if (is->text.end == 0)
                is->text_offset = header.p_offset;
            widen(&is->text, &header);
        }
        if (header.p_type == PT_NOTE) {
            struct memory_cursor segment = cursor_in(readable_around(headers, header.p_vaddr),
                                                     header.p_vaddr, headers->memory);
            read_build_id(is, cursor_take(&segment, header.p_filesz));
        }
    }
    struct cfi_tables *tables = &is->tables;
    tables->index_bounds = readable_around(headers, tables->index);
    tables->memory = headers->memory;
    tables->frame_bounds = readable_around(headers, cfi_frames_address(tables));
    tables->memory = NULL;
}

/* The loader's list begins with objects that the program started with, the loader among them.
 * Those after it may have come by dlopen. */
static bool is_lasting(const struct dl_find_object *found)
{
    if (found->dlfo_map_start <= (void *)_DYNAMIC && (void *)_DYNAMIC < found->dlfo_map_end)
        return true;
    const struct link_map *map = _r_debug.r_map;
    while (map != NULL && map != found->dlfo_link_map &&
           (map->l_addr != _r_debug.r_ldbase || !map->l_prev))
        map = map->l_next;
    return map == found->dlfo_link_map;
}

bool describe_can_vanish(uintptr_t address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 && !is_lasting(&found);
}

static enum object_role role_of(const struct description *is, const struct link_map *copy)
{
    if (is->map == _r_debug.r_map)
        return OBJECT_EXECUTABLE;
    if (copy->l_ld == _DYNAMIC)
        return OBJECT_AGENT;
    if (copy->l_addr == _r_debug.r_ldbase)
        return OBJECT_LOADER;
    return copy->l_addr == kernel_vdso_address() ? OBJECT_VDSO : OBJECT_LIBRARY;
}

static bool measure_name(struct memory *memory, uintptr_t start, struct span *name)
{
    char letter;
    for (uintptr_t end = start; read_bytes(memory, &letter, end, 1); end++) {
        if (letter == '\0' || end - start == PATH_MAX - 1) {
            *name = (struct span){start, end};
            return true;
        }
    }
    return false;
}

static uint64_t fingerprint_of(const struct description *is)
{
    char bytes[FINGERPRINT_SIZE];
    struct span from = is->build_id.end != 0 ? is->build_id : is->name;
    size_t size = from.end - from.start < sizeof bytes ? from.end - from.start : sizeof bytes;
    return memory_copy(bytes, from.end - size, size) ? text_hash(0, bytes, size) | 1 : 0;
}

bool description_is_current(const struct description *is)
{
    return is->is_lasting || fingerprint_of(is) == is->fingerprint;
}

bool describe_object(const struct dl_find_object *found, struct description *is)
{
    *is = (struct description){
        .range = {(uintptr_t)found->dlfo_map_start, (uintptr_t)found->dlfo_map_end},
        .map = found->dlfo_link_map,
        .tables.index = (uintptr_t)found->dlfo_eh_frame};
    is->is_lasting = is_lasting(found);
    uint8_t window[WINDOW_SIZE];
    struct memory memory = {
        .window = window, .window_size = sizeof window, .fill = memory_copy_window};
    struct program_headers headers = {.memory = is->is_lasting ? NULL : &memory};
    struct link_map map;
    if (!read_bytes(headers.memory, &map, (uintptr_t)is->map, sizeof map) ||
        !measure_name(headers.memory, (uintptr_t)map.l_name, &is->name))
        return false;
    is->bias = headers.bias = map.l_addr;
    is->role = role_of(is, &map);
    is->has_headers = find_headers(&headers, is, (uintptr_t)map.l_ld);
    if (is->has_headers)
        read_segments(is, &headers);
    else
        is->extent = is->text = is->tables.index_bounds = is->tables.frame_bounds = is->range;
    if (is->is_lasting)
        return true;

    /* The loader unmaps an object, then stops finding it, and only then frees its record. */
    struct dl_find_object again;
    is->fingerprint = fingerprint_of(is);
    return is->fingerprint != 0 && span_holds(is->range, (uintptr_t)map.l_ld, 1) &&
           memory_copy(window, (uintptr_t)map.l_ld, 1) &&
           _dl_find_object(found->dlfo_map_start, &again) == 0 && description_fits(is, &again);
}
