/* demangle.h: C++ and Rust symbols as people write them. Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_COMMON_DEMANGLE_H
#define SONDE_SYMBOLS_COMMON_DEMANGLE_H

#include <stdbool.h>

#include "base/buffer.h"

/* pprof's modes. */
enum demangle_mode {
    DEMANGLE_SHORT,     /* ns::Foo::bar, pprof's default. */
    DEMANGLE_TEMPLATES, /* ns::Foo<int>::bar, as Sonde records names. */
    DEMANGLE_FULL,      /* ns::Foo<int>::bar(int) */
    DEMANGLE_NONE,
};

/* Appends the demangled `symbol`. Returns false, appending nothing, if it is not a mangled
 * name or the mode is DEMANGLE_NONE. */
bool demangle(const char *symbol, enum demangle_mode mode, struct buffer *out);

/* Appends the name that Sonde records for a function's symbol: demangled with its template
 * arguments, and without the suffix of a compiler's copy, such as ".cold" or ".isra.0". */
void demangle_function_name(const char *symbol, struct buffer *out);

/* Whether `symbol` is in Rust's legacy scheme, which leaves generic arguments out. */
bool demangle_is_legacy_rust(const char *symbol);

#endif
