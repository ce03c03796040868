/* dynamic.h: reads the dynamic section of an object that is loaded. Signal-safe. */
#ifndef SONDE_AGENT_OS_DYNAMIC_H
#define SONDE_AGENT_OS_DYNAMIC_H

#include <link.h>
#include <stdbool.h>

struct relocations {
    const Elf64_Rela *start, *end;
};

/* What the object lacks is NULL. */
struct dynamic {
    const Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *old_hash;
    bool wants_old; /* Set it to find a function's superseded version, and not its default. */
    struct relocations data_relocations, call_relocations; /* Less the leading relative ones. */
};

struct dynamic dynamic_of(const struct link_map *object);

/* The hash that dynamic_find takes. */
uint32_t dynamic_hash(const char *name);

/* The definition, or NULL. */
const Elf64_Sym *dynamic_find(const struct dynamic *tables, const char *name, uint32_t hash);

#endif
