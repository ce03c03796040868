/* Signal-safe. */
#include "agent/os/next.h"

#include "agent/os/dynamic.h"
#include "agent/os/text.h"

static const struct link_map *last_at_start;

const struct link_map *next_object(const struct link_map *object)
{
    return object == last_at_start ? NULL : object->l_next;
}

void next_start(void)
{
    const struct link_map *object = _r_debug.r_map;
    while (object->l_next != NULL)
        object = object->l_next;
    last_at_start = object;
}

static void *find_in(const struct link_map *object, const char *name)
{
    struct dynamic tables = dynamic_of(object);
    const Elf64_Sym *symbol = dynamic_find(&tables, name, dynamic_hash(name));
    if (symbol == NULL)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

const struct link_map *next_own_object(void)
{
    const struct link_map *object = _r_debug.r_map;
    while (object != NULL && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

/* The first definition from `object` on, stopping before `end`. */
static void *find_from(const struct link_map *object, const struct link_map *end, const char *name)
{
    void *found = NULL;
    for (; object != NULL && object != end && found == NULL; object = next_object(object))
        found = find_in(object, name);
    return found;
}

void *next_find(const char *name)
{
    const struct link_map *own = next_own_object();
    void *found = own != NULL ? find_from(next_object(own), NULL, name) : NULL;
    /* An agent that was loaded late has libc before it. */
    return found != NULL || next_is_ours(NEXT_ONLY_IN_LIBC)
               ? found
               : find_from(_r_debug.r_map->l_next, own, name);
}

void *next_find_old(const char *name)
{
    const struct link_map *object = next_own_object();
    while ((object = next_object(object)) != NULL) {
        struct dynamic tables = dynamic_of(object);
        tables.wants_old = true;
        const Elf64_Sym *symbol = dynamic_find(&tables, name, dynamic_hash(name));
        if (symbol != NULL)
            return (void *)(object->l_addr + symbol->st_value);
    }
    return NULL;
}

bool next_is_ours(const char *name)
{
    const struct link_map *own = next_own_object();
    return own != NULL && find_from(_r_debug.r_map, own, name) == NULL;
}

bool next_comes_from(const char *name, const char *library)
{
    if (!next_is_ours(name))
        return false;
    const struct link_map *object = next_object(next_own_object());
    while (object != NULL && find_in(object, name) == NULL)
        object = next_object(object);
    const char *slash = object != NULL ? strrchr(object->l_name, '/') : NULL;
    return slash != NULL && text_after(slash + 1, library) != NULL;
}

void *next_find_in_vdso(const char *name)
{
    uintptr_t base = kernel_vdso_address();
    for (const struct link_map *object = _r_debug.r_map; base && object;
         object = next_object(object))
        if (object->l_addr == base)
            return find_in(object, name);
    return NULL;
}

const char *next_own_path(void)
{
    const struct link_map *own = next_own_object();
    return own != NULL ? own->l_name : "";
}
