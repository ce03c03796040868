/* Signal-safe. */
#include "agent/os/rebind.h"

#include <string.h>

#include "agent/os/dynamic.h"
#include "agent/os/hash.h"
#include "agent/os/link_map.h"
#include "agent/os/object_write.h"

enum side { TO_REAL, TO_WRAPPER };
enum { INDEX_SIZE = 2048 };
_Static_assert(HOOK_COUNT < INDEX_SIZE / 2, "the index stays sparse");

struct binding {
    const struct link_map *home; /* NULL if no library has the function. */
    const Elf64_Sym *symbols[2]; /* Its default version, and any older one that is the same code. */
    uintptr_t address[2];        /* By side. */
};

static struct binding bindings[HOOK_COUNT];

/* For each side, one more than the hooks, by a hash of their address there. */
static uint16_t by_address[2][INDEX_SIZE];

static void find_binding(enum hook hook, const struct link_map *object, struct dynamic tables,
                         uint32_t hash)
{
    struct binding *binding = &bindings[hook];
    const Elf64_Sym *symbol = dynamic_find(&tables, hook_name(hook), hash);
    if (symbol == NULL)
        return;
    binding->home = object;
    binding->address[TO_REAL] = (uintptr_t)real_function_look_up(hook);
    tables.wants_old = true;
    const Elf64_Sym *old = dynamic_find(&tables, hook_name(hook), hash);
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
        binding->symbols[0] = symbol;
        binding->symbols[1] = old != NULL && old->st_value == symbol->st_value ? old : NULL;
    }
    for (int side = TO_REAL; side <= TO_WRAPPER; side++) {
        uint64_t at = hash64(binding->address[side]);
        while (by_address[side][at % INDEX_SIZE] != 0)
            at++;
        by_address[side][at % INDEX_SIZE] = (uint16_t)(hook + 1);
    }
}

static void find_bindings(void *const optional[OPTIONAL_HOOK_COUNT])
{
    uint32_t hashes[HOOK_COUNT];
    const struct link_map *object = link_map_of_agent();
    struct dynamic tables = dynamic_of(object);
    for (int hook = 0; hook < HOOK_COUNT; hook++) {
        hashes[hook] = dynamic_hash(hook_name(hook));
        const Elf64_Sym *own = dynamic_find(&tables, hook_name(hook), hashes[hook]);
        if (hook >= FIRST_OPTIONAL_HOOK)
            bindings[hook].address[TO_WRAPPER] = (uintptr_t)optional[hook - FIRST_OPTIONAL_HOOK];
        else if (own != NULL && own->st_value != 0)
            bindings[hook].address[TO_WRAPPER] = object->l_addr + own->st_value;
    }
    for (object = libc_loader()->r_map; (object = link_map_after(object)) != NULL;) {
        tables = dynamic_of(object);
        for (int hook = 0; hook < HOOK_COUNT; hook++)
            if (bindings[hook].home == NULL && bindings[hook].address[TO_WRAPPER] != 0)
                find_binding(hook, object, tables, hashes[hook]);
    }
}

static void rebind_symbols(struct object_writer *writer, enum side side)
{
    for (const struct binding *each = bindings; each < bindings + HOOK_COUNT; each++)
        for (int i = 0; i < 2 && each->symbols[i] != NULL; i++)
            object_write(writer, each->home, &each->symbols[i]->st_value,
                         each->address[!side] - each->home->l_addr,
                         each->address[side] - each->home->l_addr);
}

/* Functions share addresses, as tc_free and free do, so the name decides. */
static void rebind_references(struct object_writer *writer, const struct link_map *object,
                              const struct dynamic *tables, struct relocations relocations,
                              enum side side)
{
    for (const Elf64_Rela *entry = relocations.start; entry < relocations.end; entry++) {
        const uintptr_t *word = (const uintptr_t *)(object->l_addr + entry->r_offset);
        size_t symbol = ELF64_R_SYM(entry->r_info);
        if (symbol == 0 || (uintptr_t)word % sizeof *word != 0 ||
            !arch_relocation_is_address(ELF64_R_TYPE(entry->r_info)))
            continue;
        uintptr_t value = __atomic_load_n(word, __ATOMIC_RELAXED);
        for (uint64_t at = hash64(value); by_address[!side][at % INDEX_SIZE] != 0; at++) {
            int hook = by_address[!side][at % INDEX_SIZE] - 1;
            const struct binding *binding = &bindings[hook];
            /* A library's own calls to an optional function are counted at its entries. */
            bool is_inner = hook >= FIRST_OPTIONAL_HOOK && object == binding->home;
            if (binding->address[!side] == value && !(is_inner && side == TO_WRAPPER) &&
                strcmp(tables->names + tables->symbols[symbol].st_name, hook_name(hook)) == 0)
                object_write(writer, object, word, value, binding->address[side]);
        }
    }
}

static void rebind(enum side side)
{
    struct object_writer writer = {0};
    rebind_symbols(&writer, side);
    const struct link_map *last = link_map_last_loaded();
    for (const struct link_map *object = libc_loader()->r_map;; object = object->l_next) {
        struct dynamic tables = dynamic_of(object);
        rebind_references(&writer, object, &tables, tables.data_relocations, side);
        rebind_references(&writer, object, &tables, tables.call_relocations, side);
        if (object == last)
            break;
    }
    object_write_end(&writer);
}

void rebind_to_wrappers(void *const optional[OPTIONAL_HOOK_COUNT])
{
    if (bindings[HOOK_read].home == NULL)
        find_bindings(optional);
    rebind(TO_WRAPPER);
}

void rebind_to_real(void)
{
    rebind(TO_REAL);
}
