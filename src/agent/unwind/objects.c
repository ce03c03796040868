/* Signal-safe. */
#include "agent/unwind/objects.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/os/text.h"
#include "wire/records.h"

enum { RECENT_COUNT = 1024 };

static struct object_file files[WIRE_MAX_OBJECTS];
static _Atomic uint32_t file_count;

/* The index last seen at an address: a guess, which the build id confirms. */
static _Atomic uint16_t recent[RECENT_COUNT];

struct headers {
    const Elf64_Phdr *first, *end;
};

static struct headers headers_at(uintptr_t address)
{
    const Elf64_Ehdr *elf = (const Elf64_Ehdr *)address;
    if (address % ARCH_PAGE_SIZE != 0 || !kernel_can_read(address) ||
        text_after((const char *)elf->e_ident, ELFMAG) == NULL || elf->e_phoff > UINT32_MAX)
        return (struct headers){0};
    const Elf64_Phdr *first = (const Elf64_Phdr *)(address + elf->e_phoff);
    const Elf64_Phdr *end = first + elf->e_phnum;
    if ((uintptr_t)end > address + ARCH_PAGE_SIZE &&
        (!kernel_can_read((uintptr_t)first) || !kernel_can_read((uintptr_t)end - 8)))
        return (struct headers){0};
    return (struct headers){first, end};
}

static struct headers headers_of(const struct dl_find_object *found)
{
    if (found->dlfo_link_map == _r_debug.r_map) {
        const Elf64_Phdr *first = (const Elf64_Phdr *)getauxval(AT_PHDR);
        return (struct headers){first, first + getauxval(AT_PHNUM)};
    }
    /* An object with holes is found one segment at a time. */
    struct headers headers = headers_at((uintptr_t)found->dlfo_map_start);
    return headers.first != NULL ? headers : headers_at(found->dlfo_link_map->l_addr);
}

static struct span readable_around(struct headers headers, uint64_t address)
{
    for (const Elf64_Phdr *header = headers.first; header < headers.end; header++)
        if (header->p_type == PT_LOAD && (header->p_flags & PF_R) &&
            address - header->p_vaddr < header->p_filesz)
            return (struct span){header->p_vaddr, header->p_vaddr + header->p_filesz};
    return (struct span){0};
}

static struct span shifted(struct span span, uintptr_t bias)
{
    return (struct span){span.start + bias, span.end + bias};
}

static void read_build_id(struct object_file *file, struct cursor notes, uintptr_t bias)
{
    while (notes.at < notes.end && file->build_id == 0) {
        uint64_t name_size = cursor_unsigned(&notes, 4), size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        struct cursor name = cursor_take(&notes, (name_size + 3) / 4 * 4);
        struct cursor id = cursor_take(&notes, (size + 3) / 4 * 4);
        if (!notes.failed && type == NT_GNU_BUILD_ID && size >= 8 &&
            cursor_unsigned(&name, 4) == ('G' | 'N' << 8 | 'U' << 16)) {
            file->build_id = id.at - bias;
            file->build_id_size = (uint32_t)size;
        }
    }
}

static void widen(struct span *span, const Elf64_Phdr *header)
{
    if (span->end == 0)
        span->start = header->p_vaddr;
    span->end = header->p_vaddr + header->p_memsz;
}

static void read_segments(struct object_file *file, struct headers headers, uintptr_t bias)
{
    for (const Elf64_Phdr *header = headers.first; header < headers.end; header++) {
        if (header->p_type == PT_LOAD)
            widen(&file->extent, header);
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X)) {
            /* There may be a hole between two executable segments. */
            file->text_is_readable = file->text.end == 0 && (header->p_flags & PF_R);
            if (file->text.end == 0)
                file->text_offset = header->p_offset;
            widen(&file->text, header);
        }
        if (header->p_type == PT_GNU_EH_FRAME)
            file->tables.index = header->p_vaddr;
        if (header->p_type == PT_NOTE) {
            struct span bounds = shifted(readable_around(headers, header->p_vaddr), bias);
            struct cursor segment = cursor_in(bounds, header->p_vaddr + bias);
            read_build_id(file, cursor_take(&segment, header->p_filesz), bias);
        }
    }
}

static enum object_role role_of(const struct link_map *map)
{
    if (map == _r_debug.r_map)
        return OBJECT_EXECUTABLE;
    if (map->l_ld == _DYNAMIC)
        return OBJECT_AGENT;
    if (map->l_addr == _r_debug.r_ldbase)
        return OBJECT_LOADER;
    return map->l_addr == kernel_vdso_address() ? OBJECT_VDSO : OBJECT_LIBRARY;
}

static uint64_t build_id_word(const struct object_file *file, uintptr_t bias)
{
    uint64_t word;
    __builtin_memcpy(&word, (const void *)(bias + file->build_id), sizeof word);
    return word;
}

static bool describe(const struct dl_find_object *found, struct object_file *file)
{
    const struct link_map *map = found->dlfo_link_map;
    struct headers headers = headers_of(found);
    if (headers.first == NULL)
        return false;

    *file = (struct object_file){.role = role_of(map)};
    read_segments(file, headers, map->l_addr);
    if (file->tables.index != 0) {
        file->tables.index_bounds = readable_around(headers, file->tables.index);
        struct cfi_tables tables =
            object_tables(&(struct object){.file = file, .bias = map->l_addr});
        file->tables.frame_bounds =
            readable_around(headers, cfi_frames_address(&tables) - map->l_addr);
    }

    size_t headers_size = (size_t)(headers.end - headers.first) * sizeof *headers.first;
    file->fingerprint = file->build_id != 0
                            ? build_id_word(file, map->l_addr)
                            : text_hash(text_hash(0, map->l_name, strlen(map->l_name)),
                                        (const char *)headers.first, headers_size);
    return true;
}

/* Two threads may add one object at once, which only gives it two indexes. */
static NOINLINE uint32_t find_or_add(const struct dl_find_object *found)
{
    struct object_file file;
    if (!describe(found, &file))
        return 0;

    uint32_t count = atomic_load(&file_count);
    for (uint32_t index = 1; index <= count; index++)
        if (atomic_load(&files[index].is_ready) && files[index].fingerprint == file.fingerprint &&
            files[index].extent.end == file.extent.end && files[index].role == file.role)
            return index;
    do {
        if (count + 1 == WIRE_MAX_OBJECTS)
            return 0;
    } while (!atomic_compare_exchange_weak(&file_count, &count, count + 1));
    files[count + 1] = file;
    atomic_store(&files[count + 1].is_ready, true);
    return count + 1;
}

static bool is_still(const struct object_file *file, const struct dl_find_object *found)
{
    const struct link_map *map = found->dlfo_link_map;
    if (file->role == OBJECT_EXECUTABLE || map == _r_debug.r_map)
        return file->role == OBJECT_EXECUTABLE && map == _r_debug.r_map;
    /* The first page is the only one that any object at this address is sure to have. */
    uintptr_t start = (uintptr_t)found->dlfo_map_start;
    return file->build_id != 0 &&
           span_holds((struct span){start, start + ARCH_PAGE_SIZE}, map->l_addr + file->build_id,
                      8) &&
           build_id_word(file, map->l_addr) == file->fingerprint;
}

bool object_find(uintptr_t address, struct object *object)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;

    _Atomic uint16_t *guess = &recent[scramble((uintptr_t)found.dlfo_map_start) % RECENT_COUNT];
    uint32_t index = atomic_load_explicit(guess, memory_order_acquire);
    if (UNLIKELY(!is_still(&files[index], &found))) {
        index = find_or_add(&found);
        if (index == 0)
            return false;
        atomic_store_explicit(guess, (uint16_t)index, memory_order_release);
    }
    *object = (struct object){
        .range = {(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end},
        .bias = found.dlfo_link_map->l_addr,
        .path = found.dlfo_link_map->l_name,
        .file = &files[index],
        .index = index,
    };
    return true;
}

struct cfi_tables object_tables(const struct object *object)
{
    const struct cfi_tables *tables = &object->file->tables;
    return (struct cfi_tables){.index = tables->index + object->bias,
                               .index_bounds = shifted(tables->index_bounds, object->bias),
                               .frame_bounds = shifted(tables->frame_bounds, object->bias)};
}
