/* Signal-safe. */
#include "arch/generated.h"

#include <string.h>

#define HAS(code, pattern) (memcmp(code, pattern, sizeof(pattern) - 1) == 0)

enum { PUSH_FP = 0x55, POP_FP = 0x5d, RETURN = 0xc3, DIRECT_CALL = 0xe8 };

static enum arch_frame_state state_in_prologue(const uint8_t *code, int size)
{
    /* sub $N,%rsp; then perhaps mov %rbp,N(%rsp) */
    for (const uint8_t *at = code - size; at + 4 <= code; at++)
        if (HAS(at, "\x48\x83\xec") || HAS(at, "\x48\x81\xec"))
            return HAS(code, "\x48\x89\x6c\x24") || HAS(code, "\x48\x89\xac\x24")
                       ? ARCH_FRAME_WITHOUT_FP
                       : ARCH_FRAME_WHOLE;
    /* push %rbp; then perhaps mov %rsp,%rbp */
    bool has_pushed =
        (size >= 1 && code[-1] == PUSH_FP) || (size >= 4 && HAS(code - 4, "\x55\x48\x8b\xec"));
    return has_pushed ? ARCH_FRAME_RECORD : ARCH_FRAME_NONE;
}

/* Between `pop %rbp` and `ret`, a method looks whether the JVM wants it to stop. */
static bool is_in_return_poll(const uint8_t *code)
{
    bool begins_poll = HAS(code, "\x49\x3b") || HAS(code, "\x4d\x8b\x97") ||
                       HAS(code, "\x49\x8b\x8f") || HAS(code, "\x85\x05");
    return (code[-1] == POP_FP && begins_poll) || (HAS(code, "\x0f\x87") && code[6] == RETURN) ||
           HAS(code, "\x41\x85\x02\xc3") || HAS(code, "\x85\x01\xc3");
}

enum arch_frame_state arch_hotspot_frame_state(const uint8_t *code, int prologue_size)
{
    if (prologue_size >= 0)
        return state_in_prologue(code, prologue_size);
    if (code[0] == POP_FP)
        return ARCH_FRAME_RECORD;
    return code[0] == RETURN || is_in_return_poll(code) ? ARCH_FRAME_NONE : ARCH_FRAME_WHOLE;
}

enum arch_frame_hint arch_frame_hint(const uint8_t *code, size_t size)
{
    enum { FIRST_POP = 0x58, LEAVE = 0xc9 };
    const uint8_t *end = memchr(code, RETURN, size);
    if (end == code || HAS(code, "\x55\x48\x89\xe5"))
        return ARCH_HINT_NO_FRAME;
    if (end == NULL)
        return ARCH_HINT_NONE;
    /* A pop, leave, or add $N,%rsp */
    bool gives_back = (end[-1] & ~7) == FIRST_POP || end[-1] == LEAVE ||
                      (end - code >= 4 && HAS(end - 4, "\x48\x83\xc4")) ||
                      (end - code >= 7 && HAS(end - 7, "\x48\x81\xc4"));
    return gives_back ? ARCH_HINT_FRAME : ARCH_HINT_NO_FRAME;
}

bool arch_follows_indirect_call(const uint8_t *code)
{
    uint8_t copy[ARCH_CALL_SIZE];
    memcpy(copy, code - sizeof copy, sizeof copy);
    uint8_t *opcode = copy + sizeof copy - 5;
    *opcode = *opcode == DIRECT_CALL ? 0 : *opcode;
    return arch_follows_call(copy + sizeof copy);
}
