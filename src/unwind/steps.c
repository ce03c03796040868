/* Signal-safe. */
#include "unwind/steps.h"

_Atomic uint64_t step_cache[1 << STEP_CACHE_BITS];

/* The slot that a register is saved in, or -1 if a step cannot hold its rule. */
static int slot_of(struct cfi_rule rule)
{
    if (rule.kind == CFI_SAME)
        return 0;
    bool fits = rule.value < 0 && rule.value > -(8 << STEP_PC_BITS) && rule.value % 8 == 0;
    return rule.kind == CFI_AT_OFFSET && fits ? -rule.value / 8 : -1;
}

/* `address` is one of that code's two instructions, or the byte before them. */
static bool is_signal_return(struct unwind *unwind, uintptr_t address)
{
    uint8_t code[12];
    bool is_exact = address % 4 == 0;
    int at =
        ARCH_HAS_LINK_REGISTER &&
                unwind_read_code(unwind, is_exact ? address - 4 : address - 3, code, sizeof code)
            ? arch_signal_return_at(code)
            : -1;
    return at == 4 || (at == 0 && is_exact);
}

bool step_find_rules(struct unwind *unwind, uintptr_t address)
{
    struct cfi_frame *frame = &unwind->rules;
    if (!ARCH_HAS_LINK_REGISTER || !is_signal_return(unwind, address))
        return unwind_find_rules(unwind, address, frame);
    frame->is_signal_frame = true;
    frame->row.cfa = (struct cfi_rule){0, CFI_IS_OFFSET};
    frame->row.cfa_register = ARCH_SP;
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        frame->row.rules[number] =
            (struct cfi_rule){arch_place_in_signal_frame(number), CFI_AT_OFFSET};
    return true;
}

static bool is_leaf(const struct cfi_row *row)
{
    struct cfi_rule pc = row->rules[ARCH_PC];
    return ARCH_HAS_LINK_REGISTER && pc.kind == CFI_IN_REGISTER && pc.value == ARCH_LR &&
           row->rules[ARCH_FP].kind == CFI_SAME && row->cfa_register == ARCH_SP;
}

struct unwind_step step_compute(struct unwind *unwind, uintptr_t address)
{
    enum { BEFORE = ARCH_HAS_LINK_REGISTER ? ARCH_CALL_SIZE : 0 };
    uint8_t code[BEFORE + ARCH_PATTERN_SIZE];
    if (unwind_read_code(unwind, address + 1 - BEFORE, code, sizeof code) &&
        arch_is_fiber_exit(code + BEFORE))
        return (struct unwind_step){.kind = STEP_FIBER_EXIT};

    const struct cfi_frame *frame = &unwind->rules;
    if (!step_find_rules(unwind, address))
        return (struct unwind_step){.kind = STEP_UNKNOWN};

    const struct cfi_row *row = &frame->row;
    if (row->rules[ARCH_PC].kind == CFI_UNDEFINED)
        return (struct unwind_step){.kind = STEP_ROOT};

    int pc_slot = slot_of(row->rules[ARCH_PC]), fp_slot = slot_of(row->rules[ARCH_FP]);
    int32_t offset = row->cfa.value;
    if (frame->is_signal_frame || row->cfa.kind != CFI_IS_OFFSET ||
        (row->cfa_register != ARCH_SP && row->cfa_register != ARCH_FP) ||
        row->rules[ARCH_SP].kind != CFI_SAME || offset < 0 || offset % 8 != 0 ||
        offset >= 8 << STEP_CFA_BITS)
        return (struct unwind_step){.kind = STEP_FULL};
    if (is_leaf(row))
        return (struct unwind_step){.kind = STEP_LEAF, .cfa_words = (uint32_t)offset / 8};
    if (ARCH_HAS_LINK_REGISTER && fp_slot > 0)
        fp_slot = fp_slot == pc_slot + 1 ? 1 : -1;
    if (pc_slot <= 0 || fp_slot < 0 || offset == 0)
        return (struct unwind_step){.kind = STEP_FULL};
    return (struct unwind_step){.kind = row->cfa_register == ARCH_SP ? STEP_FROM_SP : STEP_FROM_FP,
                                .pc_slot = (uint32_t)pc_slot,
                                .fp_slot = (uint32_t)fp_slot,
                                .cfa_words = (uint32_t)offset / 8};
}
