/* Signal-safe. */
#include "unwind/generated/exports.h"

#include <link.h>
#include <string.h>

enum { MOST_OBJECTS = 2000, MOST_TAGS = 500, LONGEST_CHAIN = 200, LONGEST_NAME = 128 };

/* glibc adds the bias to these in place, and musl does not. */
static uintptr_t relocated(const struct exports *object, uintptr_t address)
{
    return address < object->bias ? address + object->bias : address;
}

bool exports_next(struct generated_walk *walk, struct exports *object)
{
    uintptr_t link = object->entry == 0 ? walk->loader + offsetof(struct r_debug, r_map)
                                        : object->entry + offsetof(struct link_map, l_next);
    *object = (struct exports){reader_word(walk, link), .count = object->count + 1};
    if (object->entry == 0 || object->count > MOST_OBJECTS)
        return false;
    object->bias = reader_word(walk, object->entry + offsetof(struct link_map, l_addr));
    uintptr_t dynamic = reader_word(walk, object->entry + offsetof(struct link_map, l_ld));
    Elf64_Dyn tag;
    for (size_t i = 0;
         i < MOST_TAGS && reader_bytes(walk, dynamic + i * sizeof tag, &tag, sizeof tag) &&
         tag.d_tag != DT_NULL;
         i++) {
        if (tag.d_tag == DT_SYMTAB)
            object->symbols = relocated(object, tag.d_un.d_ptr);
        else if (tag.d_tag == DT_STRTAB)
            object->names = relocated(object, tag.d_un.d_ptr);
        else if (tag.d_tag == DT_GNU_HASH)
            object->hash = relocated(object, tag.d_un.d_ptr);
    }
    return true;
}

uintptr_t exports_find(struct generated_walk *walk, const struct exports *object,
                       const char *prefix, const char *name)
{
    char whole[LONGEST_NAME];
    size_t length = 0;
    uint32_t hash = 5381;
    for (const char *at = prefix; *at != '\0'; at++)
        whole[length++] = *at;
    for (const char *at = name; *at != '\0' && *at != ' ' && length < sizeof whole; at++)
        whole[length++] = *at;
    for (size_t i = 0; i < length; i++)
        hash = hash * 33 + (uint8_t)whole[i];

    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } table;
    if (!reader_bytes(walk, object->hash, &table, sizeof table) || table.buckets == 0)
        return 0;
    uintptr_t buckets = object->hash + sizeof table + table.filter_words * sizeof(uint64_t);
    uintptr_t chains = buckets + ((uintptr_t)table.buckets - table.first_symbol) * sizeof hash;
    uint64_t index = reader_number(walk, buckets + hash % table.buckets * sizeof hash, sizeof hash);
    for (int left = index != 0 ? LONGEST_CHAIN : 0; left > 0; left--, index++) {
        uint64_t link = reader_number(walk, chains + index * sizeof hash, sizeof hash);
        Elf64_Sym symbol;
        if ((link | 1) == (hash | 1) &&
            reader_bytes(walk, object->symbols + index * sizeof symbol, &symbol, sizeof symbol) &&
            symbol.st_shndx != SHN_UNDEF &&
            reader_text_is(walk, object->names + symbol.st_name, whole, length))
            return object->bias + symbol.st_value;
        if (link & 1 || link == 0)
            break;
    }
    return 0;
}
