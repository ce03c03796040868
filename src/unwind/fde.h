/* fde.h: finds the .eh_frame entry (FDE) of an address, for cfi.c to run. Signal-safe. */
#ifndef SONDE_UNWIND_FDE_H
#define SONDE_UNWIND_FDE_H

#include "unwind/cfi.h"

struct fde {
    uintptr_t function;
    uint64_t code_factor, data_factor, return_column;
    struct memory_cursor common, own; /* The instructions of its CIE, then its own. */
    uint8_t encoding;                 /* Of its addresses. */
    bool is_signal_frame;
};

/* False if no sound entry covers `address`. */
bool fde_find(const struct cfi_tables *tables, uintptr_t address, struct fde *entry);

/* Reads an address in one of the DW_EH_PE encodings that linkers use. */
uint64_t fde_address(struct memory_cursor *cursor, unsigned encoding);

#endif
