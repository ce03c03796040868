/* Signal-safe. */
#include "agent/os/dynamic.h"

#include "agent/os/text.h"

enum { VERSION_HIDDEN = 0x8000 };

struct dynamic dynamic_of(const struct link_map *object)
{
    struct dynamic tables = {0};
    size_t data_size = 0, call_size = 0, relative_count = 0;
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place, except where they are read-only. musl does not. An old
         * kernel's vDSO is linked at a negative address. */
        uintptr_t address = entry->d_un.d_ptr;
        const void *pointer =
            (void *)((intptr_t)address < (intptr_t)object->l_addr ? address + object->l_addr
                                                                  : address);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = pointer;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = pointer;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = pointer;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = pointer;
        else if (entry->d_tag == DT_HASH)
            tables.old_hash = pointer;
        else if (entry->d_tag == DT_RELA)
            tables.data_relocations.start = pointer;
        else if (entry->d_tag == DT_JMPREL)
            tables.call_relocations.start = pointer;
        else if (entry->d_tag == DT_RELASZ)
            data_size = entry->d_un.d_val;
        else if (entry->d_tag == DT_PLTRELSZ)
            call_size = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            relative_count = entry->d_un.d_val;
    }
    if (tables.data_relocations.start != NULL) {
        tables.data_relocations.end =
            tables.data_relocations.start + data_size / sizeof(Elf64_Rela);
        tables.data_relocations.start += relative_count;
    }
    if (tables.call_relocations.start != NULL)
        tables.call_relocations.end =
            tables.call_relocations.start + call_size / sizeof(Elf64_Rela);
    return tables;
}

static bool defines(const struct dynamic *tables, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &tables->symbols[index];
    uint16_t version = tables->versions != NULL ? tables->versions[index] : VER_NDX_GLOBAL;
    if (symbol->st_shndx == SHN_UNDEF ||
        (version > VER_NDX_GLOBAL && (version >= VERSION_HIDDEN) != tables->wants_old))
        return false;
    const char *rest = text_after(tables->names + symbol->st_name, name);
    return rest != NULL && *rest == '\0';
}

uint32_t dynamic_hash(const char *name)
{
    uint32_t hash = 5381;
    for (const char *c = name; *c != '\0'; c++)
        hash = hash * 33 + (uint8_t)*c;
    return hash;
}

static uint32_t find_by_gnu_hash(const struct dynamic *tables, const char *name, uint32_t hash)
{
    const uint32_t *header = tables->gnu_hash;
    uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    const uint64_t *filter = (const uint64_t *)(header + 4);
    if (filter_words != 0 && !(filter[hash / 64 & (filter_words - 1)] >> hash % 64 & 1))
        return 0;
    const uint32_t *buckets = header + 4 + (size_t)filter_words * 2;
    const uint32_t *chain = buckets + bucket_count;
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i != 0; i++) {
        uint32_t entry = chain[i - first_hashed];
        if ((entry | 1) == (hash | 1) && defines(tables, i, name))
            return i;
        if (entry & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_old_hash(const struct dynamic *tables, const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c != '\0'; c++) {
        hash = (hash << 4) + (uint8_t)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }

    uint32_t bucket_count = tables->old_hash[0];
    const uint32_t *buckets = tables->old_hash + 2, *chain = buckets + bucket_count;
    uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0;
    while (i != 0 && !defines(tables, i, name))
        i = chain[i];
    return i;
}

const Elf64_Sym *dynamic_find(const struct dynamic *tables, const char *name, uint32_t hash)
{
    if (tables->symbols == NULL || tables->names == NULL)
        return NULL;
    uint32_t index = 0;
    if (tables->gnu_hash != NULL)
        index = find_by_gnu_hash(tables, name, hash);
    else if (tables->old_hash != NULL)
        index = find_by_old_hash(tables, name);
    return index != 0 ? &tables->symbols[index] : NULL;
}
