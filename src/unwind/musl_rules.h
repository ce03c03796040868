/* musl_rules.h: unwind rules for musl, which is built without tables. Signal-safe. */
#ifndef SONDE_UNWIND_MUSL_RULES_H
#define SONDE_UNWIND_MUSL_RULES_H

#include "unwind/unwind.h"

/* As unwind_find_rules, for an address that no table covers. Unless it `is_in_libc`, only the
 * `_start` that musl gives each program is known. */
bool musl_find_rules(struct unwind *unwind, uintptr_t address, bool is_in_libc,
                     struct cfi_frame *frame);

#endif
