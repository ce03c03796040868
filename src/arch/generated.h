/* generated.h: what the frames of generated code look like on this processor. Signal-safe. */
#ifndef SONDE_ARCH_GENERATED_H
#define SONDE_ARCH_GENERATED_H

#include "arch/arch.h"

#if defined(__x86_64__)
enum {
    /* A frame of HotSpot's interpreter, in bytes from its frame pointer. */
    ARCH_HOTSPOT_CALLER_SP = -8,
    ARCH_HOTSPOT_METHOD = -24,
    ARCH_HOTSPOT_BYTECODE = -64,
    ARCH_HOTSPOT_8_BYTECODE = -56,
    ARCH_HOTSPOT_BYTECODE_REGISTER = 13,

    /* Until it has that frame, these are in registers; the last only while it is off the stack. */
    ARCH_HOTSPOT_METHOD_REGISTER = 3,
    ARCH_HOTSPOT_CALLER_SP_REGISTER = 13,
    ARCH_HOTSPOT_20_CALLER_SP_REGISTER = 13,
    ARCH_HOTSPOT_RETURN_REGISTER = 0,

    /* Bytes that arch_hotspot_frame_state reads around the address. */
    ARCH_HOTSPOT_CODE_BEFORE = 64,
    ARCH_HOTSPOT_CODE_AFTER = 8,
};
#else
enum {
    ARCH_HOTSPOT_CALLER_SP = -8,
    ARCH_HOTSPOT_METHOD = -24,
    ARCH_HOTSPOT_BYTECODE = -72,
    ARCH_HOTSPOT_8_BYTECODE = -56,
    ARCH_HOTSPOT_BYTECODE_REGISTER = 22,

    ARCH_HOTSPOT_METHOD_REGISTER = 12,
    ARCH_HOTSPOT_CALLER_SP_REGISTER = 13,
    ARCH_HOTSPOT_20_CALLER_SP_REGISTER = 19,
    ARCH_HOTSPOT_RETURN_REGISTER = 30,

    ARCH_HOTSPOT_CODE_BEFORE = 64,
    ARCH_HOTSPOT_CODE_AFTER = 4,
};
#endif

enum arch_frame_state {
    ARCH_FRAME_NONE,       /* The return address is where the call has left it. */
    ARCH_FRAME_RECORD,     /* A frame record is on top of the stack. */
    ARCH_FRAME_WITHOUT_FP, /* The frame has its size, but the caller's pointer is not in it yet. */
    ARCH_FRAME_WHOLE,
};

/* How much of its frame a method that HotSpot compiled has at `code`. If that is before the frame
 * is complete, `prologue_size` is how many of the bytes before it are the method's; else -1. */
enum arch_frame_state arch_hotspot_frame_state(const uint8_t *code, int prologue_size);

enum arch_frame_hint { ARCH_HINT_NONE, ARCH_HINT_NO_FRAME, ARCH_HINT_FRAME };

/* Whether a function has pushed something, to judge by how the code from here on returns. */
enum arch_frame_hint arch_frame_hint(const uint8_t *code, size_t size);

/* Whether the call that ends just before `code` takes its target from a register or memory, as a
 * file's calls of generated code must. Reads ARCH_CALL_SIZE bytes. */
bool arch_follows_indirect_call(const uint8_t *code);

#endif
