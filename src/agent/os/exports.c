#include "agent/os/exports.h"

#include <string.h>

#include "agent/os/dynamic.h"
#include "agent/os/link_map.h"
#include "agent/os/object_write.h"

enum { MOST_CHANGES = 128 };

/* Where a withdrawn wrapper is in the agent's file, else 0. */
static uint32_t withdrawn[LIBC_HOOK_COUNT];

/* References to the hook's name that hold `from` are to hold `to`. */
struct export_change {
    enum hook hook;
    uintptr_t from, to;
};

struct export_changes {
    struct export_change items[MOST_CHANGES];
    size_t count;
    struct object_writer writer;
};

static uintptr_t musl_wrapper(enum hook hook, void *const for_musl[MUSL_HOOK_COUNT])
{
    static const enum hook hooks[] = {EACH_MUSL_HOOK(HOOK_ID)};
    for (size_t i = 0; libc_is_musl() && i < MUSL_HOOK_COUNT; i++)
        if (hooks[i] == hook)
            return (uintptr_t)for_musl[i];
    return 0;
}

/* No loader finds a symbol whose value is 0. */
static void fit_symbol(struct export_changes *changes, struct dynamic *tables, enum hook hook,
                       uintptr_t replacement)
{
    const struct link_map *own = link_map_of_agent();
    const char *name = hook_name(hook);
    const Elf64_Sym *symbol = dynamic_find(tables, name, dynamic_hash(name));
    if (symbol == NULL || changes->count == MOST_CHANGES)
        return;
    uintptr_t real = (uintptr_t)link_map_find_real(name), old = symbol->st_value;
    uintptr_t wanted = real == 0          ? 0
                       : replacement != 0 ? replacement - own->l_addr
                                          : old + withdrawn[hook];
    if (wanted == old)
        return;
    withdrawn[hook] = wanted == 0 ? (uint32_t)old : 0;
    tables->wants_old = true;
    const Elf64_Sym *older = dynamic_find(tables, name, dynamic_hash(name));
    tables->wants_old = false;
    object_write(&changes->writer, own, &symbol->st_value, old, wanted);
    if (older != NULL)
        object_write(&changes->writer, own, &older->st_value, old, wanted);
    /* musl's loader binds some names that it does not list. */
    if (real_function_look_up(hook) == NULL || wanted != 0)
        changes->items[changes->count++] = (struct export_change){
            hook, old != 0 ? own->l_addr + old : real, wanted != 0 ? own->l_addr + wanted : 0};
}

/* Only a weak reference may be left without a function. */
static void fit_references(struct export_changes *changes, const struct link_map *object,
                           const struct dynamic *tables, struct relocations relocations)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    const struct export_change *end = changes->items + changes->count;
    for (const struct export_change *each = changes->items; each < end; each++) {
        lowest = each->from < lowest ? each->from : lowest;
        highest = each->from > highest ? each->from : highest;
    }
    for (const Elf64_Rela *entry = relocations.start; entry < relocations.end; entry++) {
        const uintptr_t *word = (const uintptr_t *)(object->l_addr + entry->r_offset);
        if (ELF64_R_SYM(entry->r_info) == 0 || (uintptr_t)word % sizeof *word != 0 ||
            *word < lowest || *word > highest)
            continue;
        const Elf64_Sym *symbol = &tables->symbols[ELF64_R_SYM(entry->r_info)];
        for (const struct export_change *each = changes->items; each < end; each++)
            if (*word == each->from &&
                (each->to != 0 || ELF64_ST_BIND(symbol->st_info) == STB_WEAK) &&
                strcmp(tables->names + symbol->st_name, hook_name(each->hook)) == 0)
                object_write(&changes->writer, object, word, each->from, each->to);
    }
}

void exports_fit(void *const for_musl[MUSL_HOOK_COUNT])
{
    static struct export_changes changes;
    changes.count = 0;
    struct dynamic tables = dynamic_of(link_map_of_agent());
    for (int hook = 0; hook < LIBC_HOOK_COUNT; hook++)
        fit_symbol(&changes, &tables, hook, musl_wrapper(hook, for_musl));
    real_function_look_up(HOOK_pthread_mutex_trylock);

    const struct link_map *last = link_map_last_loaded();
    for (const struct link_map *object = libc_loader()->r_map;; object = object->l_next) {
        tables = dynamic_of(object);
        fit_references(&changes, object, &tables, tables.data_relocations);
        fit_references(&changes, object, &tables, tables.call_relocations);
        if (object == last)
            break;
    }
    object_write_end(&changes.writer);
}
