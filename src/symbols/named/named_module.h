/* named_module.h: the kind of module whose frames a runtime has named already.
 *
 * Its addresses only number the distinct frames, so processes that run the same functions share
 * them, wherever their code lies. Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_NAMED_NAMED_MODULE_H
#define SONDE_SYMBOLS_NAMED_NAMED_MODULE_H

#include "profile/code_kind.h"
#include "symbols/common/module.h"

enum { NAMED_MODULE_SIZE = 1 << 30 };

/* As the system name of a Python frame: its name is yet to be qualified, which a lookup does from
 * the source file. */
#define NAMED_PYTHON_PLAIN "?"

/* Where profiles show it: at no program's addresses, and below the kernel. */
static inline uint64_t named_module_start(enum code_kind kind)
{
    return UINT64_C(0xffffff0000000000) + ((uint64_t)kind << 32);
}

/* For the frames of one runtime. It keeps about `limit` bytes of them. */
struct symbol_module *named_module_create(enum code_kind kind, size_t limit);

/* The address of these functions, innermost inlined one first. Their text is copied, and NULL is
 * "". Past the limit, what is new gets address 0, which is named as the module's file is. */
uint64_t named_module_add(struct symbol_module *base, const struct symbol_frame *frames,
                          size_t count);

/* An estimate of the memory held. */
size_t named_module_bytes(struct symbol_module *base);

#endif
