/* cfi.h: reads .eh_frame for how to find one frame's caller. It trusts nothing in the tables
 * and never reads outside them. Signal-safe. */
#ifndef SONDE_UNWIND_CFI_H
#define SONDE_UNWIND_CFI_H

#include "arch/arch.h"
#include "unwind/cursor.h"

/* Where a module's unwind tables are, and the readable memory around each. */
struct cfi_tables {
    /* .eh_frame_hdr. If it is 0, `index_bounds` starts at a section's first entry, or at a single
     * function's, and they are searched in order. */
    uintptr_t index;
    struct span index_bounds, frame_bounds;
    struct memory *memory; /* NULL if they can be read in place. */
};

enum cfi_kind {
    CFI_SAME,
    CFI_UNDEFINED,
    CFI_AT_OFFSET, /* From the frame's address, the CFA. */
    CFI_IS_OFFSET,
    CFI_IN_REGISTER,
    CFI_AT_EXPRESSION, /* The value is its place in the frame's `expressions`. */
    CFI_IS_EXPRESSION,
};

struct cfi_rule {
    int32_t value;
    uint8_t kind;
};

struct cfi_row {
    struct cfi_rule cfa; /* CFI_IS_OFFSET from `cfa_register`, or CFI_IS_EXPRESSION. */
    uint32_t cfa_register;
    struct cfi_rule rules[ARCH_REGISTER_COUNT];
};

enum { CFI_REMEMBERED_ROWS = 4, CFI_EXPRESSIONS_SIZE = 256 };

/* The rules at one address. They need their tables no longer. Too large for a host's stack. */
struct cfi_frame {
    struct cfi_row row;
    bool is_signal_frame;
    uint8_t expressions[CFI_EXPRESSIONS_SIZE]; /* Each is a byte of length, then its operations. */
    struct cfi_row initial, remembered[CFI_REMEMBERED_ROWS]; /* Private. */
};

/* Where .eh_frame is, according to the index; 0 if that cannot be read. */
uintptr_t cfi_frames_address(const struct cfi_tables *tables);

/* From the first to the last address that unindexed tables cover; empty if they cover none. */
struct span cfi_unindexed_code(const struct cfi_tables *tables);

/* The rules at `address`. False if there are none, if they cannot be read, or if their
 * expressions do not fit. */
bool cfi_find(const struct cfi_tables *tables, uintptr_t address, struct cfi_frame *frame);

#endif
