/* patch.h: a jump from the start of a function to a trampoline, as planned outside the program
 * (patch_plan.h), and what the agent does to apply it. Signal-safe.
 *
 * The trampoline looks the block up in the filter and counts the size down. If neither needs
 * attention it runs the instructions that the jump replaced, and jumps back. Otherwise it goes to
 * the gate, with the registers and the stack as they were at the call.
 */
#ifndef SONDE_ARCH_PATCH_H
#define SONDE_ARCH_PATCH_H

#include "arch/arch.h"

enum {
    ARCH_PATCH_REACH = 64, /* A jump lies within this many bytes of its function's start. */
    ARCH_TRAMPOLINE_SIZE = 192,
    ARCH_TRAMPOLINE_LINKS = 12,
    ARCH_PATCH_ARGUMENTS = 6, /* The words that the gate passes on. */
};

/* The size of a jump, how far from its object a trampoline may lie, and the gate's instructions. */
#if defined(__x86_64__)
enum { ARCH_JUMP_SIZE = 5 };
#define ARCH_TRAMPOLINE_RANGE (UINT64_C(1) << 30)
#define ARCH_GATE_CODE(handler)                                                                    \
    "    push %r11\n"                                                                              \
    "    .cfi_def_cfa_offset 16\n"                                                                 \
    "    call " handler "\n"                                                                       \
    "    pop %r11\n"                                                                               \
    "    .cfi_def_cfa_offset 8\n"
#else
enum { ARCH_JUMP_SIZE = 4 };
#define ARCH_TRAMPOLINE_RANGE (UINT64_C(1) << 26)
#define ARCH_GATE_CODE(handler)                                                                    \
    "    hint 34\n" /* bti c */                                                                    \
    "    stp x29, x30, [sp, -16]!\n"                                                               \
    "    .cfi_def_cfa_offset 16\n"                                                                 \
    "    .cfi_offset 29, -16\n"                                                                    \
    "    .cfi_offset 30, -8\n"                                                                     \
    "    mov x29, sp\n"                                                                            \
    "    bl " handler "\n"                                                                         \
    "    ldp x29, x30, [sp], 16\n"                                                                 \
    "    .cfi_def_cfa_offset 0\n"                                                                  \
    "    .cfi_restore 29\n"                                                                        \
    "    .cfi_restore 30\n"
#endif

/* What only the agent knows, and so fills in. */
enum arch_link_kind { LINK_OBJECT, LINK_COUNTDOWN, LINK_FILTER, LINK_ENTRY, LINK_GATE, LINK_COUNT };

struct arch_link {
    uint64_t target; /* For LINK_OBJECT. */
    uint8_t kind;
    uint8_t at, end; /* In the trampoline: the field, and the end of its instruction. */
};

/* Addresses are those in the ELF file. */
struct arch_patch {
    uint64_t function;
    uint64_t relay; /* 0, or padding that gets the jump, because only a short one fits the site. */
    uint8_t site;   /* From the function's start. */
    uint8_t prologue_size, code_size, link_count;
    bool fakes_call;  /* It pushes a return address by itself, which a shadow stack forbids. */
    uint8_t original; /* Where in the trampoline the function can be called as if unpatched. */
    uint8_t prologue[ARCH_PATCH_REACH], padding[ARCH_JUMP_SIZE]; /* As they must be found. */
    uint8_t code[ARCH_TRAMPOLINE_SIZE];
    /* For each byte of that, the place in the function where the frame is the same. */
    uint8_t origin[ARCH_TRAMPOLINE_SIZE];
    struct arch_link links[ARCH_TRAMPOLINE_LINKS];
};

/* Whether its sizes and offsets are within bounds. The other calls rely on that. */
bool arch_patch_is_sound(const struct arch_patch *patch);

/* Whether the code in memory is what the plan was made for. */
bool arch_patch_fits(const struct arch_patch *patch, uintptr_t bias);

/* Writes the trampoline. `values` has the object's bias, the countdown's distance from the thread
 * pointer, and three addresses. False if it lies too far from the object. */
bool arch_patch_link(const struct arch_patch *patch, const uintptr_t values[LINK_COUNT],
                     uint8_t *trampoline);

/* Each needs the code to be writable. No thread finds the site half changed. A relay stays for
 * good, since a thread may be about to pass it. The second does nothing unless the jump is there.
 */
void arch_patch_apply(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline);
void arch_patch_undo(const struct arch_patch *patch, uintptr_t bias, const uint8_t *trampoline);

/* Whether the jump is there. */
bool arch_patch_is_applied(const struct arch_patch *patch, uintptr_t bias,
                           const uint8_t *trampoline);

/* Defines `name`, which calls `handler` with six words and the value of LINK_ENTRY, and returns its
 * two. An exception that passes calls `personality`. */
#define ARCH_DEFINE_GATE(name, handler, personality)                                               \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n"                                                                  \
            ".type " #name ", %function\n.balign 4\n" #name ":\n"                                  \
            "    .cfi_startproc\n"                                                                 \
            "    .cfi_personality 0x1b, " #personality                                             \
            "\n" ARCH_GATE_CODE(#handler) "    ret\n"                                              \
                                          "    .cfi_endproc\n"                                     \
                                          ".size " #name ", . - " #name "\n"                       \
                                          ".popsection\n")

/* On x86-64, an aligned block of this size is stored, and fetched, as one. */
enum { ARCH_STORE_BLOCK = 16, ARCH_SHORT_JUMP_SIZE = 2 };

static inline bool arch_is_one_store(uint64_t address, size_t size)
{
    return address % ARCH_STORE_BLOCK + size <= ARCH_STORE_BLOCK;
}

#endif
