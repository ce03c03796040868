/* evaluate.h: applies a frame's rules, DWARF expressions included, to its registers.
 * Signal-safe. */
#ifndef SONDE_UNWIND_EVALUATE_H
#define SONDE_UNWIND_EVALUATE_H

#include "unwind/cfi.h"

enum { EVALUATE_STACK_DEPTH = 16 };

/* Too large for a host's stack. Callers set the first three fields. */
struct evaluation {
    const struct cfi_frame *frame;
    struct memory *memory;
    const struct registers *callee;
    struct registers caller;
    bool lacked_register; /* A rule needed one that the callee's do not include. */
    int depth;
    uint64_t stack[EVALUATE_STACK_DEPTH];
};

/* Fills in `caller` with what can be recovered. False if that leaves out its pc or sp. */
bool evaluate_frame(struct evaluation *evaluation);

#endif
