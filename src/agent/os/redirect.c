#include "agent/os/redirect.h"

#include <string.h>

#include "agent/os/dynamic.h"
#include "agent/os/link_map.h"
#include "agent/os/object_write.h"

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
    struct object_writer writer;
};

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
        object_write(&all->writer, object, &symbol->st_value, symbol->st_value,
                     (uintptr_t)function.wrapper - object->l_addr);
        all->lowest = function.address < all->lowest ? function.address : all->lowest;
        all->highest = function.address > all->highest ? function.address : all->highest;
        all->items[i] = all->items[all->found];
        all->items[all->found++] = function;
    }
}

/* Functions share addresses, as tc_free and free do, so the name decides. */
static void redirect_references(struct redirects *all, const struct link_map *object,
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
                object_write(&all->writer, object, word, each->address, (uintptr_t)each->wrapper);
    }
}

void redirect_optional_hooks(void *const wrappers[OPTIONAL_HOOK_COUNT])
{
    struct redirects all;
    all.found = all.highest = 0;
    all.lowest = UINTPTR_MAX;
    all.writer = (struct object_writer){0};
    for (size_t i = 0; i < OPTIONAL_HOOK_COUNT; i++) {
        enum hook hook = FIRST_OPTIONAL_HOOK + i;
        const char *name = hook_name(hook);
        all.items[i] = (struct redirect){name, wrappers[i], hook, dynamic_hash(name), NULL, 0};
    }

    const struct link_map *object = link_map_of_agent();
    while ((object = link_map_after(object)) != NULL)
        redirect_definitions(&all, object);
    for (object = libc_loader()->r_map; all.found > 0 && object != NULL;
         object = link_map_after(object)) {
        struct dynamic dynamic = dynamic_of(object);
        redirect_references(&all, object, &dynamic, dynamic.data_relocations);
        redirect_references(&all, object, &dynamic, dynamic.call_relocations);
    }
    object_write_end(&all.writer);
}
