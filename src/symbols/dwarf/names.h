/* names.h: what to call a function that DWARF describes. One thread at a time; not
 * signal-safe. */
#ifndef SONDE_SYMBOLS_DWARF_NAMES_H
#define SONDE_SYMBOLS_DWARF_NAMES_H

#include <elfutils/libdw.h>

#include "base/buffer.h"
#include "base/map.h"

/* Remembers the children of scopes, since DWARF has no links to parents. Empty when zeroed. */
struct scope_cache {
    struct map children;
    size_t bytes;
};

void scope_cache_free(struct scope_cache *cache);

/* The function's mangled name, else its plain one, else NULL. */
const char *function_symbol(Dwarf_Die *function);

/* Appends the function's name as demangling would give it, whether or not the compiler wrote a
 * mangled name. `has_scopes` is false for languages such as C. */
void function_put_name(struct scope_cache *cache, Dwarf_Die *function, bool has_scopes,
                       struct buffer *out);

/* If `symbol` leaves out the function's generic arguments, appends them to its name in `out`. */
void function_put_generics(Dwarf_Die *function, const char *symbol, struct buffer *out);

#endif
