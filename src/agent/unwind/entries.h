/* entries.h: finds the .eh_frame entry (FDE) of an address, for cfi.c to run. Signal-safe. */
#ifndef SONDE_AGENT_UNWIND_ENTRIES_H
#define SONDE_AGENT_UNWIND_ENTRIES_H

#include "agent/unwind/cfi.h"

struct entry {
    uintptr_t function;
    uint64_t code_factor, data_factor;
    struct cursor common, own; /* The instructions of its CIE, then its own. */
    uint8_t encoding;          /* Of its addresses. */
    bool is_signal_frame;
};

/* False if no sound entry covers `address`. */
bool entry_find(const struct cfi_tables *tables, uintptr_t address, struct entry *entry);

/* Reads an address in one of the DW_EH_PE encodings that linkers use. */
uint64_t entry_address(struct cursor *cursor, unsigned encoding);

#endif
