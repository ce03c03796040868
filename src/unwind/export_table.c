/* Signal-safe. */
#include "unwind/export_table.h"

#include <elf.h>
#include <string.h>

enum { GROUP = 32, MOST_ENTRIES = 512, LONGEST_CHAIN = 4096 };

/* glibc's loader relocates these addresses in place, and musl's does not. */
static void take_entry(struct export_table *table, const Elf64_Dyn *entry, struct span extent)
{
    uintptr_t address = entry->d_un.d_ptr;
    address += address < table->bias ? table->bias : 0;
    if (!span_holds(extent, address, 1))
        return;
    if (entry->d_tag == DT_SYMTAB)
        table->symbols = address;
    else if (entry->d_tag == DT_STRTAB)
        table->names = address;
    else if (entry->d_tag == DT_GNU_HASH)
        table->gnu_hash = address;
    else if (entry->d_tag == DT_HASH)
        table->old_hash = address;
}

/* A read can be a system call, so each takes an aligned group, which lies within one page. */
static void read_dynamic(struct export_table *table, uintptr_t at, struct span extent)
{
    Elf64_Dyn entries[GROUP];
    for (size_t done = 0, count; done < MOST_ENTRIES; done += count) {
        count = GROUP - at / sizeof *entries % GROUP;
        count -= count > 1 && at % sizeof *entries != 0;
        if (!table->read(table->source, at, entries, count * sizeof *entries))
            return;
        for (size_t i = 0; i < count; i++) {
            if (entries[i].d_tag == DT_NULL)
                return;
            take_entry(table, &entries[i], extent);
        }
        at += count * sizeof *entries;
    }
}

bool export_table_open(struct export_table *table, uintptr_t dynamic, struct span extent)
{
    read_dynamic(table, dynamic, extent);
    return table->symbols != 0 && table->names != 0 &&
           (table->gnu_hash != 0 || table->old_hash != 0);
}

static uint32_t read_number(const struct export_table *table, uintptr_t numbers, uint64_t index)
{
    uint32_t number;
    return table->read(table->source, numbers + index * sizeof number, &number, sizeof number)
               ? number
               : 0;
}

static struct span definition(const struct export_table *table, uint32_t index, const char *name)
{
    Elf64_Sym symbol;
    char found[EXPORT_NAME_SIZE];
    size_t size = strnlen(name, EXPORT_NAME_SIZE - 1) + 1;
    if (!table->read(table->source, table->symbols + index * sizeof symbol, &symbol,
                     sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF ||
        !table->read(table->source, table->names + symbol.st_name, found, size) ||
        memcmp(found, name, size) != 0)
        return (struct span){0};
    uintptr_t start = table->bias + symbol.st_value;
    return (struct span){start, start + symbol.st_size};
}

static struct span find_by_gnu_hash(const struct export_table *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter != '\0'; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    struct {
        uint32_t bucket_count, first_hashed, filter_words, shift;
    } head;
    if (!table->read(table->source, table->gnu_hash, &head, sizeof head) || head.bucket_count == 0)
        return (struct span){0};
    uintptr_t buckets = table->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t);
    uint32_t index = read_number(table, buckets, hash % head.bucket_count);
    for (int steps = 0; index >= head.first_hashed && index != 0 && steps < LONGEST_CHAIN;
         steps++, index++) {
        uint32_t entry =
            read_number(table, buckets, (uint64_t)head.bucket_count + index - head.first_hashed);
        struct span found =
            (entry | 1) == (hash | 1) ? definition(table, index, name) : (struct span){0};
        if (found.start != 0 || entry & 1)
            return found;
    }
    return (struct span){0};
}

static struct span find_by_old_hash(const struct export_table *table, const char *name)
{
    uint32_t hash = 0;
    for (const char *letter = name; *letter != '\0'; letter++) {
        hash = (hash << 4) + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t bucket_count = read_number(table, table->old_hash, 0);
    uint32_t index =
        bucket_count != 0 ? read_number(table, table->old_hash, 2 + hash % bucket_count) : 0;
    struct span found = {0};
    for (int steps = 0; index != 0 && found.start == 0 && steps < LONGEST_CHAIN; steps++) {
        found = definition(table, index, name);
        index = read_number(table, table->old_hash, 2 + bucket_count + index);
    }
    return found;
}

struct span export_table_find(const struct export_table *table, const char *name)
{
    if (table->symbols == 0 || table->names == 0 || (table->gnu_hash | table->old_hash) == 0)
        return (struct span){0};
    return table->gnu_hash != 0 ? find_by_gnu_hash(table, name) : find_by_old_hash(table, name);
}
