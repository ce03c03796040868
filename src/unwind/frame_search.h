/* frame_search.h: finds a frame's rules from its function's instructions, for compiled code that
 * has no unwind tables.
 *
 * It follows the code from the address to a return, and sums what happens to the stack on the way.
 * A function that never returns is read from its prologue instead. Signal-safe.
 */
#ifndef SONDE_UNWIND_FRAME_SEARCH_H
#define SONDE_UNWIND_FRAME_SEARCH_H

#include "arch/stack_effect.h"
#include "unwind/cfi.h"

/* An address, from the stack or frame pointer that the search began with. */
struct stack_place {
    int32_t offset;
    uint8_t base; /* An arch_stack_base. */
};

/* What a register or a slot holds: the register's first value, the first content of a place, or
 * the address of one. */
struct traced_value {
    enum { TRACED_SAME, TRACED_CONTENT, TRACED_ADDRESS, TRACED_LOST } kind;
    struct stack_place place;
};

struct code_path {
    uintptr_t at;
    struct stack_place sp;
    struct {
        struct traced_value now, stored;
        struct stack_place slot; /* Where `stored` is. */
    } followed[FOLLOWED_COUNT];
    /* The latest call that it passed with the stack pointer at each of its two alignments: the
     * target, 1 if that is unknown, or 0 if there was none. */
    uintptr_t callees[2];
};

enum { SEARCH_PENDING_PATHS = 24, SEARCH_SEEN_BITS = 4096, SEARCH_WINDOW_SIZE = 256 };

/* Too large for a host's stack. The caller sets the first two. */
struct frame_search {
    bool (*read_code)(void *source, uintptr_t address, uint8_t *out, size_t size);
    void *source;
    struct span copied;
    uint8_t window[SEARCH_WINDOW_SIZE];
    uint64_t seen[SEARCH_SEEN_BITS / 64];
    struct code_path path, doubtful, pending[SEARCH_PENDING_PATHS];
    size_t pending_count;
};

/* `address` starts an instruction. `follows_call` says that it is a return address. Registers other
 * than the pc, sp and fp are left undefined. False if the code does not tell. */
bool frame_search(struct frame_search *search, uintptr_t address, bool follows_call,
                  struct cfi_row *row);

#endif
