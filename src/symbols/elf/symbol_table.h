/* symbol_table.h: an object's ELF symbols, by address. Names point into the files they came from.
 * Empty when zeroed. One thread at a time; not signal-safe. */
#ifndef SONDE_SYMBOLS_ELF_SYMBOL_TABLE_H
#define SONDE_SYMBOLS_ELF_SYMBOL_TABLE_H

#include "symbols/common/ranges.h"
#include "symbols/elf/elf_file.h"

/* How public a name is, most first. */
enum symbol_audience { AUDIENCE_EVERYONE, AUDIENCE_OLD_PROGRAMS, AUDIENCE_OWN_FILE };

struct elf_symbol {
    const char *name; /* May end in "@VERSION". */
    GElf_Sym entry;
    enum symbol_audience audience;
};

/* Steps through one symbol section. */
struct symbol_reader {
    Elf *elf;
    Elf_Data *entries, *versions;
    size_t strings;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. False if the file has no such section. */
bool symbol_reader_open(struct symbol_reader *reader, const struct elf_file *file, GElf_Word type);

/* False past the last symbol. */
bool symbol_reader_get(const struct symbol_reader *reader, size_t index, struct elf_symbol *symbol);

struct table_name {
    const char *text;
    enum symbol_audience audience;
    bool is_weak;
};

struct symbol_table {
    struct ranges ranges;
    struct ranges labels; /* Symbols in code that state no size, each up to the next symbol. */
    VEC(struct table_name) names;
};

/* Adds the file's functions. One that states no size ends where `extents` says. */
void symbol_table_add_functions(struct symbol_table *table, const struct elf_file *file,
                                const struct ranges *extents);

/* Adds the file's variables. */
void symbol_table_add_variables(struct symbol_table *table, const struct elf_file *file);

/* Call between adding and finding. */
void symbol_table_seal(struct symbol_table *table);

/* The symbol that holds `address`, and its start; NULL if none does. Among aliases it is the
 * most public one, and then `hint`, which may be NULL. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address, const char *hint,
                              uint64_t *start);

/* The same among the labels, which name only code that nothing else does. */
const char *symbol_table_find_label(const struct symbol_table *table, uint64_t address,
                                    uint64_t *start);

size_t symbol_table_bytes(const struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

#endif
