/* Signal-safe. */
#include "arch/aarch64_encoding.h"
#include "arch/generated.h"

#define PUSH_RECORD UINT32_C(0xa9bf7bfd) /* stp x29, x30, [sp, -16]! */
#define POP_RECORD UINT32_C(0xa8c17bfd)  /* ldp x29, x30, [sp], 16 */

static bool lowers_sp(uint32_t word)
{
    return (word & 0xff8003ff) == 0xd10003ff || (word & 0xffe0ffff) == 0xcb2063ff;
}

static bool raises_sp(uint32_t word)
{
    return (word & 0xff8003ff) == 0x910003ff;
}

/* stp or ldp of x29 and x30, at some distance from the stack pointer */
static bool stores_record(uint32_t word)
{
    return (word & 0xffc07fff) == 0xa9007bfd;
}

static bool loads_record(uint32_t word)
{
    return (word & 0xffc07fff) == 0xa9407bfd;
}

/* A small frame is made first and then gets its record. A large one begins with the record. */
static enum arch_frame_state state_in_prologue(const uint8_t *code, int size)
{
    enum arch_frame_state state = ARCH_FRAME_NONE;
    for (const uint8_t *at = code - size; at + A64_SIZE <= code; at += A64_SIZE) {
        uint32_t word = a64_at(at);
        if (word == PUSH_RECORD)
            state = ARCH_FRAME_RECORD;
        else if (lowers_sp(word))
            state = state == ARCH_FRAME_NONE ? ARCH_FRAME_WITHOUT_FP : ARCH_FRAME_WHOLE;
        else if (stores_record(word))
            state = ARCH_FRAME_WHOLE;
    }
    return state;
}

/* Between giving up its frame and `ret`, a method looks whether the JVM wants it to stop. */
static bool has_left_frame(const uint8_t *code)
{
    enum { LONGEST_POLL = 5 * A64_SIZE };
    for (const uint8_t *at = code - A64_SIZE; at >= code - LONGEST_POLL; at -= A64_SIZE) {
        uint32_t word = a64_at(at);
        if (word == A64_RET || a64_is_long_branch(word))
            break;
        if (word == POP_RECORD || (raises_sp(word) && loads_record(a64_at(at - A64_SIZE))))
            return true;
    }
    return false;
}

enum arch_frame_state arch_hotspot_frame_state(const uint8_t *code, int prologue_size)
{
    if (prologue_size >= 0)
        return state_in_prologue(code, prologue_size);
    if (a64_at(code) == POP_RECORD)
        return ARCH_FRAME_RECORD;
    return a64_at(code) == A64_RET || has_left_frame(code) ? ARCH_FRAME_NONE : ARCH_FRAME_WHOLE;
}

enum arch_frame_hint arch_frame_hint(const uint8_t *code, size_t size)
{
    for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
        uint32_t word = a64_at(code + at);
        if (word == A64_RET || word == PUSH_RECORD)
            return ARCH_HINT_NO_FRAME;
        if (raises_sp(word) || (word & 0xffc003e0) == 0xa8c003e0) /* Or any ldp that pops. */
            return ARCH_HINT_FRAME;
    }
    return ARCH_HINT_NONE;
}

bool arch_follows_indirect_call(const uint8_t *code)
{
    return arch_follows_call(code) && !a64_is_long_branch(a64_at(code - A64_SIZE));
}
