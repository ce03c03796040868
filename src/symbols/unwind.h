/* unwind.h: one step up a stack, by an object's unwind tables, for stacks read from outside
 * their process. Any thread; not signal-safe. */
#ifndef SONDE_SYMBOLS_UNWIND_H
#define SONDE_SYMBOLS_UNWIND_H

#include "symbols/symbols.h"

/* x86-64's registers, as DWARF numbers them. */
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT };

struct unwind_state {
    uint64_t registers[REGISTER_COUNT];
    bool is_inferred;     /* A frame pointer was worked out: trust the stack only if it is whole. */
    uint32_t known;       /* A bit for each register. */
    bool was_interrupted; /* The pc is an instruction, not an address to return to. */
};

struct unwind_memory {
    /* Reads one word of the process. False if it cannot. */
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

enum unwind_result { UNWIND_CALLER, UNWIND_ROOT, UNWIND_LOST };

/* Turns `state`, which is at `address` in `object`, into its caller's. */
enum unwind_result symbol_unwind(struct symbol_object *object, uint64_t address,
                                 struct unwind_state *state, struct unwind_memory memory);

static inline void unwind_set(struct unwind_state *state, unsigned number, uint64_t value)
{
    state->registers[number] = value;
    state->known |= 1U << number;
}

#endif
