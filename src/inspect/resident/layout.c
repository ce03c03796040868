/* What the list of mappings says of a process's memory. */
#include <elf.h>
#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "base/text.h"
#include "inspect/resident/regions.h"

enum { MOST_HEADERS = 32, MOST_SEGMENTS = 16 };

enum memory_part regions_part_of(const struct proc_mapping *mapping)
{
    static const char *const shared[] = {
        "/dev/zero", "/SYSV", "/memfd:", "/dev/shm/", "[anon_shmem", NULL};
    if (text_starts_with(mapping->path, "/memfd:sonde") ||
        text_starts_with(basename(mapping->path), "libsonde.so"))
        return PART_SONDE;
    if (strcmp(mapping->path, "[stack]") == 0)
        return PART_STACKS;
    if (pages_are_anonymous(mapping))
        return PART_UNKNOWN;
    return mapping->is_shared && text_starts_with_any(mapping->path, shared) ? PART_SHARED
                                                                             : PART_FILES;
}

/* The end of the object whose ELF header is mapped there; 0 if that is not resident. */
static uint64_t object_end(struct process_pages *pages, const struct proc_mapping *first)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_HEADERS];
    if (!pages_read(pages, first->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MOST_HEADERS ||
        !pages_read(pages, first->start + header.e_phoff, segments,
                    header.e_phnum * sizeof *segments))
        return 0;
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD) {
            low = MIN(low, segments[i].p_vaddr & -arch_page_size());
            high = MAX(high, segments[i].p_vaddr + segments[i].p_memsz);
        }
    }
    return low < high ? roundup(first->start + high - low, arch_page_size()) : 0;
}

/* The first mapping of the executable or library whose data this is; or NULL. */
static const struct proc_mapping *object_start(const struct proc_map *map,
                                               const struct proc_mapping *data)
{
    const struct proc_mapping *first = data;
    bool has_code = false;
    for (; first > map->mappings.items && first[-1].inode == data->inode &&
           data - first < MOST_SEGMENTS;
         first--)
        has_code |= first[-1].is_executable;
    return has_code ? first : NULL;
}

/* The kernel joins them to whatever anonymous memory comes next, so only a header tells the end. */
static void list_globals(struct process_pages *pages, bool may_guess, region_list *globals)
{
    const struct proc_map *map = &pages->map;
    for (size_t i = 0; i + 1 < map->mappings.count; i++) {
        const struct proc_mapping *data = &map->mappings.items[i];
        const struct proc_mapping *next = data + 1;
        const struct proc_mapping *first = data->inode != 0 && data->is_writable &&
                                                   next->start == data->end &&
                                                   pages_are_anonymous(next)
                                               ? object_start(map, data)
                                               : NULL;
        uint64_t end = first != NULL ? object_end(pages, first) : 0;
        if (first != NULL && end == 0 && may_guess && *next->path == '\0')
            end = next->end;
        if (end > data->end)
            VEC_PUSH(globals, {data->end, end, .index = i, .part = regions_part_of(data)});
    }
}

void regions_list_globals(struct process_pages *pages, region_list *globals)
{
    list_globals(pages, true, globals);
}

void regions_find_named(region_list *regions, struct process_pages *pages)
{
    region_list found = {0};
    VEC_EACH (mapping, &pages->map.mappings)
        if (regions_part_of(mapping) != PART_UNKNOWN)
            VEC_PUSH(&found,
                     {mapping->start, mapping->end, .index = mapping - pages->map.mappings.items,
                      .part = regions_part_of(mapping)});
    list_globals(pages, false, &found);
    regions_underlay(regions, &found);
}

void regions_guess_globals(region_list *regions, struct process_pages *pages)
{
    region_list found = {0};
    list_globals(pages, true, &found);
    VEC_EACH (globals, &found) {
        const struct memory_region *next = regions_from(regions, globals->start);
        globals->end = next != NULL ? MIN(globals->end, next->start) : globals->end;
    }
    regions_underlay(regions, &found);
}
