/* The jump replaces one instruction: the first, or the one after a landing pad. At a function's
 * start x15 to x17 and the flags hold nothing, and the arguments are x0 to x5. */
#include <string.h>

#include "arch/aarch64_encoding.h"
#include "arch/disassembly.h"
#include "arch/patch_plan.h"

enum { ENTRY_REGISTER = 6, X15 = 15, X16, X17, MOST_LITERALS = 5 };

struct literal {
    uint8_t load; /* Where the instruction is that reads it. */
    enum arch_link_kind kind;
    uint64_t target;
};

/* The longest trampoline has 20 instructions and 5 words of data, so all of it fits. */
struct trampoline {
    struct arch_patch *patch;
    uint8_t origin;
    struct literal literals[MOST_LITERALS];
    size_t literal_count;
};

/* Returns where it is. */
static uint8_t emit(struct trampoline *out, uint32_t word)
{
    struct arch_patch *patch = out->patch;
    uint8_t at = patch->code_size;
    memcpy(patch->code + at, &word, sizeof word);
    memset(patch->origin + at, out->origin, sizeof word);
    patch->code_size += sizeof word;
    return at;
}

/* Makes the conditional branch or the load at `from` lead here. */
static void land(struct trampoline *out, uint8_t from)
{
    uint32_t word = a64_at(out->patch->code + from);
    word |= (uint32_t)(out->patch->code_size - from) / A64_SIZE << 5;
    memcpy(out->patch->code + from, &word, sizeof word);
}

static void add_link(struct trampoline *out, enum arch_link_kind kind, uint8_t at, uint64_t target)
{
    struct arch_patch *patch = out->patch;
    patch->links[patch->link_count++] = (struct arch_link){target, kind, at, patch->code_size};
}

static void emit_branch(struct trampoline *out, uint64_t target)
{
    add_link(out, LINK_OBJECT, emit(out, A64_B), target);
}

/* ldr reg, =value */
static void emit_load(struct trampoline *out, uint32_t reg, enum arch_link_kind kind,
                      uint64_t target)
{
    uint8_t load = emit(out, 0x58000000 | reg);
    out->literals[out->literal_count++] = (struct literal){load, kind, target};
}

static void emit_literals(struct trampoline *out)
{
    if (out->patch->code_size % sizeof(uint64_t) != 0)
        emit(out, 0);
    for (size_t i = 0; i < out->literal_count; i++) {
        land(out, out->literals[i].load);
        uint8_t at = emit(out, 0);
        emit(out, 0);
        add_link(out, out->literals[i].kind, at, out->literals[i].target);
    }
}

/* Each returns its branch to the gate. */
static uint8_t emit_filter(struct trampoline *out, const struct arch_patch_request *request)
{
    uint32_t low = request->filter_shift, high = low + __builtin_popcount(request->filter_mask) - 1;
    emit(out, 0xd3400000 | low << 16 | high << 10 | (uint32_t)request->block << 5 | X16); /* ubfx */
    emit_load(out, X17, LINK_FILTER, 0);
    emit(out, 0x38706a30);        /* ldrb w16, [x17, x16] */
    return emit(out, 0x35000010); /* cbnz w16 */
}

static uint8_t emit_countdown(struct trampoline *out, const struct arch_patch_request *request)
{
    uint32_t size = (uint32_t)request->size;
    if (request->count >= 0) {
        emit(out, 0x9b007c00 | (uint32_t)request->count << 16 | size << 5 | X15); /* mul */
        size = X15;
    }
    emit(out, 0xd53bd050); /* mrs x16, tpidr_el0 */
    emit_load(out, X17, LINK_COUNTDOWN, 0);
    emit(out, 0x8b110210);                   /* add x16, x16, x17 */
    emit(out, 0xf9400211);                   /* ldr x17, [x16] */
    emit(out, 0xeb000231 | size << 16);      /* subs x17, x17, size */
    uint8_t to_gate = emit(out, 0x54000009); /* b.ls */
    emit(out, 0xf9000211);                   /* str x17, [x16] */
    return to_gate;
}

static void emit_gate(struct trampoline *out)
{
    out->origin = 0;
    emit_load(out, ENTRY_REGISTER, LINK_ENTRY, 0);
    emit_load(out, X16, LINK_GATE, 0);
    emit(out, 0xd61f0200); /* br x16 */
}

static bool is_signing(uint32_t word)
{
    return word == A64_PACIASP || word == A64_PACIBSP;
}

static void emit_original(struct trampoline *out, uint32_t first, uint32_t moved)
{
    struct arch_patch *patch = out->patch;
    uint64_t site = patch->function + patch->site;
    patch->original = patch->code_size;
    if (is_signing(first))
        emit(out, first);
    out->origin = patch->site;
    int bits = a64_conditional_bits(moved);
    if (bits != 0) { /* It skips the way back. */
        emit(out, (moved & ~(((1U << bits) - 1) << 5)) | 2 << 5);
        emit_branch(out, site + A64_SIZE);
    }
    if (bits != 0 || a64_is_long_branch(moved)) {
        emit_branch(out, site + (uint64_t)a64_distance(moved));
        return;
    }
    if (a64_is_address(moved))
        emit_load(out, moved & 31, LINK_OBJECT, a64_address(moved, site));
    else
        emit(out, moved);
    out->origin = patch->prologue_size;
    emit_branch(out, site + A64_SIZE);
}

/* An indirect call must arrive at one of these, where branch targets are enforced. */
static size_t landing_size(struct arch_code function)
{
    uint32_t first = function.size >= A64_SIZE ? a64_at(function.bytes) : 0;
    return first == A64_BTI_C || first == A64_BTI_JC || is_signing(first) ? A64_SIZE : 0;
}

static bool is_movable(const uint8_t *code)
{
    uint32_t word = a64_at(code);
    bool loads_literal = (word & 0x3b000000) == 0x18000000, is_trap = word >> 24 == 0xd4;
    /* pacm and paciasppc put their own address into a signature. */
    bool signs_with_place = word == 0xd50324ff || (word & 0xfffffbff) == 0xdac1a3fe;
    return !loads_literal && !is_trap && !signs_with_place &&
           arch_decode(code, A64_SIZE).flow != FLOW_CALL;
}

static void note_branch(void *found, uint64_t from, uint64_t to)
{
    (void)from, (void)to;
    *(bool *)found = true;
}

bool arch_plan_patch(const struct arch_patch_request *request, struct arch_patch *patch)
{
    struct arch_code function = request->function;
    size_t site = landing_size(function);
    bool is_entered = site != 0 && (request->entered >> site & 1);
    if (site != 0)
        arch_find_branches(function, function.address + site, function.address + site, note_branch,
                           &is_entered);
    if (function.size < site + A64_SIZE || function.address % A64_SIZE != 0 || is_entered ||
        !is_movable(function.bytes + site))
        return false;

    *patch = (struct arch_patch){
        .function = function.address, .site = (uint8_t)site, .prologue_size = site + A64_SIZE};
    memcpy(patch->prologue, function.bytes, patch->prologue_size);
    uint32_t first = a64_at(function.bytes), moved = a64_at(function.bytes + site);
    struct trampoline out = {.patch = patch, .origin = patch->site};
    if (is_signing(first))
        emit(&out, first + A64_SIGN_TO_CHECK);
    out.origin = 0;
    if (request->block < 0 && request->size < 0) {
        emit_gate(&out);
        emit_original(&out, first, moved);
    } else {
        uint8_t from_filter = request->block >= 0 ? emit_filter(&out, request) : 0;
        uint8_t from_countdown = request->size >= 0 ? emit_countdown(&out, request) : 0;
        emit_original(&out, first, moved);
        if (request->block >= 0)
            land(&out, from_filter);
        if (request->size >= 0)
            land(&out, from_countdown);
        emit_gate(&out);
    }
    emit_literals(&out);
    return true;
}

/* mov between registers, of a constant, or from memory */
static bool is_move(uint32_t word)
{
    return (word & 0x7fe0ffe0) == 0x2a0003e0 || (word & 0x1f800000) == 0x12800000 ||
           (word & 0xbfc00000) == 0xb9400000;
}

uint64_t arch_thunk_target(struct arch_code function)
{
    for (size_t at = 0; at + A64_SIZE <= function.size; at += A64_SIZE) {
        uint32_t word = a64_at(function.bytes + at);
        if ((word & 0xfc000000) == A64_B)
            return function.address + at + (uint64_t)a64_distance(word);
        if (!is_move(word) && word != A64_BTI_C)
            break;
    }
    return 0;
}

void arch_find_branches(struct arch_code code, uint64_t low, uint64_t high,
                        void (*found)(void *context, uint64_t from, uint64_t to), void *context)
{
    for (size_t at = -code.address % A64_SIZE; at + A64_SIZE <= code.size; at += A64_SIZE) {
        uint32_t word = a64_at(code.bytes + at);
        uint64_t from = code.address + at, to = from + (uint64_t)a64_distance(word);
        if ((a64_is_long_branch(word) || a64_conditional_bits(word) != 0) && to - low <= high - low)
            found(context, from, to);
    }
}
