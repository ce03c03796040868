#include "agent/os/redirect.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "agent/os/dynamic.h"
#include "agent/os/link_map.h"
#include "agent/os/text.h"

struct redirect {
    const char *name;
    void *wrapper;
    enum hook hook;
    uint32_t hash;
    const struct link_map *home; /* NULL if no library has it. */
    uintptr_t address;
};

/* Those that were found come first, and lie from `lowest` to `highest`. */
struct redirects {
    struct redirect items[OPTIONAL_HOOK_COUNT];
    size_t found;
    uintptr_t lowest, highest;
};

const Elf64_Phdr *segments_of(const struct link_map *object, size_t *count)
{
    if (object == _r_debug.r_map) {
        *count = getauxval(AT_PHNUM);
        return (const Elf64_Phdr *)getauxval(AT_PHDR);
    }
    struct dl_find_object found;
    const Elf64_Ehdr *header =
        _dl_find_object(object->l_ld, &found) == 0 ? found.dlfo_map_start : NULL;
    if (header == NULL || text_after((const char *)header, ELFMAG) == NULL ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > ARCH_PAGE_SIZE)
        return NULL;
    *count = header->e_phnum;
    return (const Elf64_Phdr *)((const char *)header + header->e_phoff);
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)ARCH_PAGE_SIZE;
}

/* As the loader left it, or PROT_NONE if that is not known. */
static int protection_at(const struct link_map *object, uintptr_t address)
{
    size_t count = 0;
    const Elf64_Phdr *segment = segments_of(object, &count);
    int protection = PROT_NONE;
    for (; count > 0; count--, segment++) {
        uintptr_t start = object->l_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

/* Does nothing if the kernel refuses. Code stays executable: that might not be given back. */
static void overwrite(const struct link_map *object, const void *word, uintptr_t value)
{
    uintptr_t page = page_of((uintptr_t)word);
    int protection = protection_at(object, (uintptr_t)word);
    bool is_writable = protection & PROT_WRITE;
    if (protection == PROT_NONE ||
        (!is_writable && KERNEL(mprotect, page, ARCH_PAGE_SIZE, protection | PROT_WRITE) != 0))
        return;
    *(volatile uintptr_t *)word = value;
    if (!is_writable)
        KERNEL(mprotect, page, ARCH_PAGE_SIZE, protection);
}

static void redirect_definitions(struct redirects *all, const struct link_map *object)
{
    struct dynamic tables = dynamic_of(object);
    for (size_t i = all->found; i < OPTIONAL_HOOK_COUNT; i++) {
        struct redirect function = all->items[i];
        const Elf64_Sym *symbol = dynamic_find(&tables, function.name, function.hash);
        if (symbol == NULL || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        function.home = object;
        function.address = object->l_addr + symbol->st_value;
        real_functions[function.hook] = (void *)function.address;
        overwrite(object, &symbol->st_value, (uintptr_t)function.wrapper - object->l_addr);
        all->lowest = function.address < all->lowest ? function.address : all->lowest;
        all->highest = function.address > all->highest ? function.address : all->highest;
        all->items[i] = all->items[all->found];
        all->items[all->found++] = function;
    }
}

/* Functions share addresses, as tc_free and free do, so the name decides. */
static void redirect_references(const struct redirects *all, const struct link_map *object,
                                const struct dynamic *tables, struct relocations relocations)
{
    for (const Elf64_Rela *entry = relocations.start; entry < relocations.end; entry++) {
        const uintptr_t *word = (const uintptr_t *)(object->l_addr + entry->r_offset);
        size_t symbol = ELF64_R_SYM(entry->r_info);
        if (symbol == 0 || (uintptr_t)word % sizeof *word != 0 || *word < all->lowest ||
            *word > all->highest)
            continue;
        for (const struct redirect *each = all->items; each < all->items + all->found; each++)
            if (*word == each->address && object != each->home &&
                strcmp(tables->names + tables->symbols[symbol].st_name, each->name) == 0)
                overwrite(object, word, (uintptr_t)each->wrapper);
    }
}

void redirect_optional_hooks(void *const wrappers[OPTIONAL_HOOK_COUNT])
{
    struct redirects all;
    all.found = all.highest = 0;
    all.lowest = UINTPTR_MAX;
    for (size_t i = 0; i < OPTIONAL_HOOK_COUNT; i++) {
        enum hook hook = FIRST_OPTIONAL_HOOK + i;
        const char *name = hook_name(hook);
        all.items[i] = (struct redirect){name, wrappers[i], hook, dynamic_hash(name), NULL, 0};
    }

    const struct link_map *object = link_map_of_agent();
    while ((object = link_map_after(object)) != NULL)
        redirect_definitions(&all, object);
    for (object = _r_debug.r_map; all.found > 0 && object != NULL;
         object = link_map_after(object)) {
        struct dynamic dynamic = dynamic_of(object);
        redirect_references(&all, object, &dynamic, dynamic.data_relocations);
        redirect_references(&all, object, &dynamic, dynamic.call_relocations);
    }
}
