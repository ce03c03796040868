/* Signal-safe. */
#include "agent/os/next.h"

#include <link.h>

#include "agent/os/text.h"

enum { VERSION_HIDDEN = 0x8000 };

struct symbols {
    const Elf64_Sym *table;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *old_hash;
};

static const struct link_map *last_at_start;

static const struct link_map *after(const struct link_map *object)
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

static struct symbols symbols_of(const struct link_map *object)
{
    struct symbols symbols = {0};
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, except where they are read-only. */
        uintptr_t address = entry->d_un.d_ptr;
        const void *pointer =
            (void *)(address < object->l_addr ? address + object->l_addr : address);
        if (entry->d_tag == DT_SYMTAB)
            symbols.table = pointer;
        else if (entry->d_tag == DT_STRTAB)
            symbols.names = pointer;
        else if (entry->d_tag == DT_VERSYM)
            symbols.versions = pointer;
        else if (entry->d_tag == DT_GNU_HASH)
            symbols.gnu_hash = pointer;
        else if (entry->d_tag == DT_HASH)
            symbols.old_hash = pointer;
    }
    return symbols;
}

static bool defines(const struct symbols *symbols, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &symbols->table[index];
    if (symbol->st_shndx == SHN_UNDEF ||
        (symbols->versions != NULL && (symbols->versions[index] & VERSION_HIDDEN)))
        return false;
    const char *rest = text_after(symbols->names + symbol->st_name, name);
    return rest != NULL && *rest == '\0';
}

static uint32_t find_by_gnu_hash(const struct symbols *symbols, const char *name)
{
    uint32_t hash = 5381;
    for (const char *c = name; *c != '\0'; c++)
        hash = hash * 33 + (uint8_t)*c;

    const uint32_t *header = symbols->gnu_hash;
    uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    const uint32_t *buckets = header + 4 + (size_t)filter_words * 2;
    const uint32_t *chain = buckets + bucket_count;
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i != 0; i++) {
        uint32_t entry = chain[i - first_hashed];
        if ((entry | 1) == (hash | 1) && defines(symbols, i, name))
            return i;
        if (entry & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_old_hash(const struct symbols *symbols, const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c != '\0'; c++) {
        hash = (hash << 4) + (uint8_t)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }

    uint32_t bucket_count = symbols->old_hash[0];
    const uint32_t *buckets = symbols->old_hash + 2, *chain = buckets + bucket_count;
    uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0;
    while (i != 0 && !defines(symbols, i, name))
        i = chain[i];
    return i;
}

static void *find_in(const struct link_map *object, const char *name)
{
    struct symbols symbols = symbols_of(object);
    if (symbols.table == NULL || symbols.names == NULL)
        return NULL;
    uint32_t index = 0;
    if (symbols.gnu_hash != NULL)
        index = find_by_gnu_hash(&symbols, name);
    else if (symbols.old_hash != NULL)
        index = find_by_old_hash(&symbols, name);
    if (index == 0)
        return NULL;

    const Elf64_Sym *symbol = &symbols.table[index];
    void *address = (void *)(object->l_addr + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : address;
}

static const struct link_map *own_object(void)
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
    for (; object != NULL && object != end && found == NULL; object = after(object))
        found = find_in(object, name);
    return found;
}

void *next_find(const char *name)
{
    const struct link_map *own = own_object();
    void *found = own != NULL ? find_from(after(own), NULL, name) : NULL;
    /* An agent that was loaded late has libc before it. */
    return found != NULL || next_is_ours(NEXT_ONLY_IN_LIBC)
               ? found
               : find_from(_r_debug.r_map->l_next, own, name);
}

bool next_is_ours(const char *name)
{
    const struct link_map *own = own_object();
    return own != NULL && find_from(_r_debug.r_map, own, name) == NULL;
}

bool next_comes_from(const char *name, const char *library)
{
    if (!next_is_ours(name))
        return false;
    const struct link_map *object = after(own_object());
    while (object != NULL && find_in(object, name) == NULL)
        object = after(object);
    const char *slash = object != NULL ? strrchr(object->l_name, '/') : NULL;
    return slash != NULL && text_after(slash + 1, library) != NULL;
}

void *next_find_in_vdso(const char *name)
{
    uintptr_t base = kernel_vdso_address();
    for (const struct link_map *object = _r_debug.r_map; base && object; object = after(object))
        if (object->l_addr == base)
            return find_in(object, name);
    return NULL;
}

const char *next_own_path(void)
{
    const struct link_map *own = own_object();
    return own != NULL ? own->l_name : "";
}
