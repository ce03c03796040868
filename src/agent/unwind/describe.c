/* Signal-safe. */
#include "agent/unwind/describe.h"

#include <limits.h>
#include <link.h>
#include <string.h>

#include "agent/os/hash.h"
#include "agent/os/link_map.h"
#include "agent/os/text.h"

enum { WINDOW_SIZE = 128, FINGERPRINT_WORDS = 4 };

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
    if (address % ARCH_SMALLEST_PAGE != 0 || (in_place && !kernel_can_read(address)) ||
        !read_bytes(headers->memory, &elf, address, sizeof elf) ||
        text_after((const char *)elf.e_ident, ELFMAG) == NULL || elf.e_phoff > UINT32_MAX)
        return false;
    uintptr_t first = address + elf.e_phoff, end = first + elf.e_phnum * sizeof(Elf64_Phdr);
    if (in_place && end > address + ARCH_SMALLEST_PAGE &&
        (!kernel_can_read(first) || !kernel_can_read(end - 8)))
        return false;
    headers->table = (struct span){first, end};
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(headers, &at, &header);)
        if (header.p_type == PT_DYNAMIC)
            return header.p_vaddr == dynamic;
    return false;
}

static struct span executable_headers(void)
{
    size_t count;
    uintptr_t first = (uintptr_t)libc_program_headers(&count);
    return (struct span){first, first + count * sizeof(Elf64_Phdr)};
}

static bool find_headers(struct program_headers *headers, const struct object_info *info,
                         uintptr_t dynamic)
{
    if (info->role == OBJECT_EXECUTABLE) {
        headers->table = executable_headers();
        return true;
    }
    if (find_headers_at(headers, info->range.start, dynamic))
        return true;
    /* An object with holes is found one segment at a time. Another may lie at its bias. */
    struct dl_find_object first;
    return libc_find_object((void *)info->bias, &first) == 0 && first.dlfo_link_map == info->map &&
           find_headers_at(headers, info->bias, dynamic);
}

/* A prelinked library does not start at its bias, but a little below its symbols. */
static bool find_library_headers(struct program_headers *headers, uintptr_t dynamic)
{
    enum { MOST_TAGS = 128, MOST_PAGES = 256 };
    if (find_headers_at(headers, headers->bias, dynamic))
        return true;
    Elf64_Dyn tag = {DT_NEEDED, {0}};
    for (size_t i = 0; i < MOST_TAGS && tag.d_tag != DT_SYMTAB; i++)
        if (tag.d_tag == DT_NULL ||
            !read_bytes(headers->memory, &tag, dynamic + i * sizeof tag, sizeof tag))
            return false;
    uintptr_t page = tag.d_un.d_ptr & -(uintptr_t)ARCH_SMALLEST_PAGE;
    for (int i = 0; i < MOST_PAGES && kernel_can_read(page); i++, page -= ARCH_SMALLEST_PAGE)
        if (find_headers_at(headers, page, dynamic))
            return true;
    return false;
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

static void read_build_id(struct object_info *info, struct memory_cursor notes)
{
    while (notes.at < notes.end && !notes.failed && info->build_id.end == 0) {
        uint64_t name_size = cursor_unsigned(&notes, 4), size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        struct memory_cursor name = cursor_take(&notes, (name_size + 3) / 4 * 4);
        struct memory_cursor id = cursor_take(&notes, (size + 3) / 4 * 4);
        if (!notes.failed && type == NT_GNU_BUILD_ID && size >= 8 &&
            cursor_unsigned(&name, 4) == ('G' | 'N' << 8 | 'U' << 16))
            info->build_id = (struct span){id.at, id.at + size};
    }
}

static void widen(struct span *span, const Elf64_Phdr *header)
{
    if (span->end == 0)
        span->start = header->p_vaddr;
    span->end = header->p_vaddr + header->p_memsz;
}

bool describe_place(const struct link_map *map, const struct link_map *copy, bool is_lasting,
                    uintptr_t from, struct object_place *place)
{
    uint8_t window[WINDOW_SIZE];
    struct memory memory = {
        .window = window, .window_size = sizeof window, .fill = memory_copy_window};
    struct program_headers headers = {is_lasting ? NULL : &memory, copy->l_addr, {0}};
    if (map == libc_loader()->r_map)
        headers.table = executable_headers();
    else if (!find_library_headers(&headers, (uintptr_t)copy->l_ld))
        return false;
    /* The kernel leaves the holes between segments free, and libraries come to lie in them. */
    bool may_have_holes = map == libc_loader()->r_map || copy->l_addr == libc_loader()->r_ldbase;
    uintptr_t page = arch_page_size();
    *place = (struct object_place){.map = map};
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(&headers, &at, &header);) {
        bool is_apart = may_have_holes && place->range.end != 0 &&
                        (header.p_vaddr & -page) > ((place->range.end + page - 1) & -page);
        if (header.p_type == PT_LOAD && header.p_vaddr >= from && !is_apart)
            widen(&place->range, &header);
        if (header.p_type == PT_GNU_EH_FRAME)
            place->frame_index = header.p_vaddr;
    }
    place->range.start &= -(uintptr_t)ARCH_SMALLEST_PAGE;
    return place->range.end > from;
}

static void read_segments(struct object_info *info, const struct program_headers *headers)
{
    Elf64_Phdr header;
    for (uintptr_t at = 0; next_header(headers, &at, &header);) {
        if (header.p_type == PT_LOAD)
            widen(&info->extent, &header);
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X)) {
            /* There may be a hole between two executable segments. */
            info->text_is_readable = info->text.end == 0 && (header.p_flags & PF_R);
            if (info->text.end == 0)
                info->text_offset = header.p_offset;
            widen(&info->text, &header);
        }
        if (header.p_type == PT_NOTE) {
            struct memory_cursor segment = cursor_in(readable_around(headers, header.p_vaddr),
                                                     header.p_vaddr, headers->memory);
            read_build_id(info, cursor_take(&segment, header.p_filesz));
        }
    }
    struct cfi_tables *tables = &info->tables;
    tables->index_bounds = readable_around(headers, tables->index);
    tables->memory = headers->memory;
    tables->frame_bounds = readable_around(headers, cfi_frames_address(tables));
    tables->memory = NULL;
}

static bool is_lasting(const struct dl_find_object *found)
{
    return (found->dlfo_map_start <= (void *)_DYNAMIC && (void *)_DYNAMIC < found->dlfo_map_end) ||
           link_map_is_lasting(found->dlfo_link_map);
}

bool describe_can_vanish(uintptr_t address)
{
    struct dl_find_object found;
    return libc_find_object((void *)address, &found) == 0 && !is_lasting(&found);
}

static enum object_role role_of(const struct object_info *info, const struct link_map *copy)
{
    if (info->map == libc_loader()->r_map)
        return OBJECT_EXECUTABLE;
    if (copy->l_ld == _DYNAMIC)
        return OBJECT_AGENT;
    if (copy->l_addr == libc_loader()->r_ldbase)
        return libc_is_musl() ? OBJECT_MUSL : OBJECT_LOADER;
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

/* Whether these bytes are part of the object, or are the loader's name for it. */
static bool belongs_to(const struct dl_find_object *found, struct span bytes)
{
    struct span range = {(uintptr_t)found->dlfo_map_start, (uintptr_t)found->dlfo_map_end};
    size_t size = bytes.end - bytes.start;
    return span_holds(range, bytes.start, size) ||
           (bytes.start == (uintptr_t)found->dlfo_link_map->l_name &&
            strnlen((const char *)bytes.start, size) == size);
}

static uint64_t fingerprint_of(const struct object_info *info, const struct dl_find_object *held)
{
    uint64_t words[FINGERPRINT_WORDS] = {0}, hash = 0;
    struct span from = info->build_id.end != 0 ? info->build_id : info->name;
    size_t size = from.end - from.start < sizeof words ? from.end - from.start : sizeof words;
    if (held != NULL && belongs_to(held, from))
        memcpy(words, (const void *)(from.end - size), size);
    else if (!memory_copy(words, from.end - size, size))
        return 0;
    for (int i = 0; i < FINGERPRINT_WORDS; i++)
        hash = hash64(hash ^ words[i]);
    return hash | 1;
}

bool object_info_is_current(const struct object_info *info, const struct dl_find_object *held)
{
    return info->is_lasting || fingerprint_of(info, held) == info->fingerprint;
}

bool describe_object(const struct dl_find_object *found, struct object_info *info)
{
    *info = (struct object_info){
        .range = {(uintptr_t)found->dlfo_map_start, (uintptr_t)found->dlfo_map_end},
        .map = found->dlfo_link_map,
        .tables.index = (uintptr_t)found->dlfo_eh_frame};
    info->is_lasting = is_lasting(found);
    uint8_t window[WINDOW_SIZE];
    struct memory memory = {
        .window = window, .window_size = sizeof window, .fill = memory_copy_window};
    struct program_headers headers = {.memory = info->is_lasting ? NULL : &memory};
    struct link_map map;
    if (!read_bytes(headers.memory, &map, (uintptr_t)info->map, sizeof map) ||
        !measure_name(headers.memory, (uintptr_t)map.l_name, &info->name))
        return false;
    info->bias = headers.bias = map.l_addr;
    info->role = role_of(info, &map);
    info->has_headers = find_headers(&headers, info, (uintptr_t)map.l_ld);
    if (info->has_headers)
        read_segments(info, &headers);
    else
        info->extent = info->text = info->tables.index_bounds = info->tables.frame_bounds =
            info->range;
    if (info->is_lasting)
        return true;

    /* The loader unmaps an object, then stops finding it, and only then frees its record. */
    struct dl_find_object again;
    info->fingerprint = fingerprint_of(info, NULL);
    return info->fingerprint != 0 && span_holds(info->range, (uintptr_t)map.l_ld, 1) &&
           memory_copy(window, (uintptr_t)map.l_ld, 1) &&
           libc_find_object(found->dlfo_map_start, &again) == 0 && object_info_fits(info, &again);
}
