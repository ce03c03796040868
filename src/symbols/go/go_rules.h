/* go_rules.h: unwind rules for Go's code. One thread for each file; not signal-safe. */
#ifndef SONDE_SYMBOLS_GO_GO_RULES_H
#define SONDE_SYMBOLS_GO_GO_RULES_H

#include "symbols/go/go_tables.h"
#include "unwind/cfi.h"

/* The rules at `address`. False if it is not Go's, or its tables cannot say. */
bool go_find_rules(const struct go_tables *tables, uint64_t address, struct cfi_frame *frame);

/* Whether these are Go's rules for a frame whose caller may be on another stack. */
static inline bool go_rules_switch_stacks(const struct cfi_frame *frame)
{
    return frame->row.cfa_register == ARCH_FP && frame->row.rules[ARCH_SP].kind == CFI_IS_OFFSET;
}

#endif
