#include "symbols/elf/symbol_table.h"

#include <string.h>

enum { VERSION_HIDDEN = 0x8000 };

bool symbol_reader_open(struct symbol_reader *reader, const struct elf_file *file, GElf_Word type)
{
    struct elf_section section;
    if (!elf_section_of_type(file, type, &section))
        return false;
    *reader = (struct symbol_reader){.elf = file->elf,
                                     .entries = elf_getdata(section.handle, NULL),
                                     .strings = section.header.sh_link};
    if (type == SHT_DYNSYM && elf_section_of_type(file, SHT_GNU_versym, &section))
        reader->versions = elf_getdata(section.handle, NULL);
    return reader->entries != NULL;
}

static enum symbol_audience audience_of(const struct symbol_reader *reader, size_t index,
                                        const GElf_Sym *entry)
{
    GElf_Versym version;
    if (GELF_ST_BIND(entry->st_info) == STB_LOCAL)
        return AUDIENCE_OWN_FILE;
    if (reader->versions != NULL && gelf_getversym(reader->versions, (int)index, &version) &&
        (version & VERSION_HIDDEN))
        return AUDIENCE_OLD_PROGRAMS;
    return AUDIENCE_EVERYONE;
}

bool symbol_reader_get(const struct symbol_reader *reader, size_t index, struct elf_symbol *symbol)
{
    if (index > INT32_MAX || gelf_getsym(reader->entries, (int)index, &symbol->entry) == NULL)
        return false;
    const char *name = elf_strptr(reader->elf, reader->strings, symbol->entry.st_name);
    symbol->name = name ? name : "";
    symbol->audience = audience_of(reader, index, &symbol->entry);
    return true;
}

/* On arm64, `$x` and `$d` mark where code and data begin. */
static bool is_mark(const struct elf_symbol *symbol)
{
    const char *name = symbol->name;
    return GELF_ST_TYPE(symbol->entry.st_info) == STT_NOTYPE && name[0] == '$' &&
           (name[1] == 'x' || name[1] == 'd') && (name[2] == '\0' || name[2] == '.');
}

/* The end of a symbol that belongs in the table, or 0. */
static uint64_t end_of(const struct elf_symbol *symbol, const struct ranges *extents)
{
    const GElf_Sym *entry = &symbol->entry;
    int type = GELF_ST_TYPE(entry->st_info);
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || is_mark(symbol))
        return 0;
    if (extents == NULL)
        return type == STT_OBJECT ? entry->st_value + entry->st_size : 0;
    if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
        return 0;
    if (entry->st_size > 0)
        return entry->st_value + entry->st_size;
    const struct address_range *extent = ranges_find(extents, entry->st_value, NULL);
    return extent != NULL && extent->low == entry->st_value ? extent->high : 0;
}

static void add_name(struct symbol_table *table, const struct elf_symbol *symbol)
{
    VEC_PUSH(&table->names,
             {symbol->name, symbol->audience, GELF_ST_BIND(symbol->entry.st_info) == STB_WEAK});
}

/* Adds functions if given their extents, else variables. */
static void add_symbols(struct symbol_table *table, const struct elf_file *file,
                        const struct ranges *extents)
{
    static const GElf_Word types[] = {SHT_SYMTAB, SHT_DYNSYM};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct symbol_reader reader;
        struct elf_symbol symbol;
        if (!symbol_reader_open(&reader, file, types[i]))
            continue;
        for (size_t index = 1; symbol_reader_get(&reader, index, &symbol); index++) {
            uint64_t end = end_of(&symbol, extents);
            if (symbol.name[0] == '\0' ||
                !ranges_add(&table->ranges, symbol.entry.st_value, end, table->names.count))
                continue;
            add_name(table, &symbol);
        }
    }
}

/* The end of the section of code that a label is in, or 0 if the symbol is no such label. */
static uint64_t limit_of_label(const struct elf_file *file, const struct elf_symbol *symbol)
{
    const GElf_Sym *entry = &symbol->entry;
    int type = GELF_ST_TYPE(entry->st_info);
    GElf_Shdr section;
    if (entry->st_size > 0 || (type != STT_FUNC && type != STT_NOTYPE) || symbol->name[0] == '\0' ||
        is_mark(symbol) || entry->st_shndx >= SHN_LORESERVE ||
        gelf_getshdr(elf_getscn(file->elf, entry->st_shndx), &section) == NULL ||
        !(section.sh_flags & SHF_EXECINSTR) || entry->st_value < section.sh_addr)
        return 0;
    /* Such as nasm's `copy.loop`, or a tool's marks: places inside a routine. */
    bool is_inner =
        type == STT_NOTYPE && symbol->audience == AUDIENCE_OWN_FILE && strchr(symbol->name, '.');
    return is_inner ? 0 : section.sh_addr + section.sh_size;
}

/* Only a full table tells where a label ends: between two exports may lie anything. */
static void add_labels(struct symbol_table *table, const struct elf_file *file)
{
    struct symbol_reader reader;
    struct elf_symbol symbol;
    if (!symbol_reader_open(&reader, file, SHT_SYMTAB))
        return;
    struct ranges found = {0};
    for (size_t index = 1; symbol_reader_get(&reader, index, &symbol); index++)
        ranges_add(&found, symbol.entry.st_value, limit_of_label(file, &symbol), index);
    ranges_seal(&found);
    struct address_range *labels = found.sorted.items;
    for (size_t index = 1; labels != NULL && symbol_reader_get(&reader, index, &symbol); index++) {
        uint64_t start = symbol.entry.st_value;
        bool has_size = symbol.entry.st_size > 0 && GELF_ST_TYPE(symbol.entry.st_info) != STT_TLS;
        size_t before = has_size ? ranges_count_starting_by(&found, start) : 0;
        if (before > 0 && labels[before - 1].high > start)
            labels[before - 1].high = start;
    }
    for (size_t i = found.sorted.count; i-- > 0;) {
        const struct address_range *next = i + 1 < found.sorted.count ? &labels[i + 1] : NULL;
        uint64_t end = next == NULL                 ? UINT64_MAX
                       : next->low == labels[i].low ? next->high
                                                    : next->low;
        if (end < labels[i].high)
            labels[i].high = end;
        if (symbol_reader_get(&reader, labels[i].value, &symbol) &&
            ranges_add(&table->labels, labels[i].low, labels[i].high, table->names.count))
            add_name(table, &symbol);
    }
    ranges_free(&found);
}

void symbol_table_add_functions(struct symbol_table *table, const struct elf_file *file,
                                const struct ranges *extents)
{
    add_symbols(table, file, extents);
    add_labels(table, file);
}

void symbol_table_add_variables(struct symbol_table *table, const struct elf_file *file)
{
    add_symbols(table, file, NULL);
}

void symbol_table_seal(struct symbol_table *table)
{
    ranges_seal(&table->ranges);
    ranges_seal(&table->labels);
}

/* Lower is better: public, not reserved for the implementation, the hint, short, strong. */
static uint64_t rank_of(const struct table_name *name, const char *hint)
{
    const char *text = name->text;
    size_t length = strcspn(text, "@");
    uint64_t audience = name->audience;
    if (audience == AUDIENCE_EVERYONE && text[length] == '@' && text[length + 1] != '@')
        audience = AUDIENCE_OLD_PROGRAMS;
    bool is_reserved = text[0] == '_' && text[1] != 'Z' && text[1] != 'R';
    /* Public aliases such as `open` and `open64` are one function, whichever was compiled. */
    bool is_hint = hint != NULL && (audience == AUDIENCE_OWN_FILE || text[0] == '_') &&
                   strncmp(text, hint, length) == 0 && hint[length] == '\0';
    return audience << 40 | (uint64_t)is_reserved << 39 | (uint64_t)!is_hint << 38 |
           (uint64_t)(uint32_t)length << 1 | name->is_weak;
}

static const char *find_in(const struct symbol_table *table, const struct ranges *ranges,
                           uint64_t address, const char *hint, uint64_t *start)
{
    const struct address_range *range = ranges_find(ranges, address, NULL);
    if (range == NULL)
        return NULL;
    *start = range->low;
    const struct table_name *best = &table->names.items[range->value];
    while ((range = ranges_find(ranges, address, range)) != NULL && range->low == *start) {
        const struct table_name *alias = &table->names.items[range->value];
        int order = COMPARE(rank_of(alias, hint), rank_of(best, hint));
        if (order < 0 || (order == 0 && strcmp(alias->text, best->text) < 0))
            best = alias;
    }
    return best->text;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address, const char *hint,
                              uint64_t *start)
{
    return find_in(table, &table->ranges, address, hint, start);
}

const char *symbol_table_find_label(const struct symbol_table *table, uint64_t address,
                                    uint64_t *start)
{
    return find_in(table, &table->labels, address, NULL, start);
}

size_t symbol_table_bytes(const struct symbol_table *table)
{
    return ranges_bytes(&table->ranges) + ranges_bytes(&table->labels) +
           table->names.capacity * sizeof(struct table_name);
}

void symbol_table_free(struct symbol_table *table)
{
    ranges_free(&table->ranges);
    ranges_free(&table->labels);
    VEC_FREE(&table->names);
}
