/* Signal-safe. */
#include "unwind/steps.h"

_Atomic uint64_t step_cache[1 << STEP_CACHE_BITS];

/* The slot that a register is saved in, or -1 if a step cannot hold its rule. */
static int slot_of(struct cfi_rule rule)
{
    if (rule.kind == CFI_SAME)
        return 0;
    bool fits = rule.value < 0 && rule.value > -64 * 8 && rule.value % 8 == 0;
    return rule.kind == CFI_AT_OFFSET && fits ? -rule.value / 8 : -1;
}

struct unwind_step step_compute(struct unwind *unwind, uintptr_t address)
{
    uint8_t code[ARCH_PATTERN_SIZE];
    if (unwind_read_code(unwind, address + 1, code, sizeof code) && arch_is_fiber_exit(code))
        return (struct unwind_step){.kind = STEP_FIBER_EXIT};

    struct cfi_frame *frame = &unwind->rules;
    if (!unwind_find_rules(unwind, address, frame))
        return (struct unwind_step){.kind = STEP_UNKNOWN};

    const struct cfi_row *row = &frame->row;
    if (row->rules[ARCH_PC].kind == CFI_UNDEFINED)
        return (struct unwind_step){.kind = STEP_ROOT};

    int pc_slot = slot_of(row->rules[ARCH_PC]), fp_slot = slot_of(row->rules[ARCH_FP]);
    int32_t offset = row->cfa.value;
    if (frame->is_signal_frame || row->cfa.kind != CFI_IS_OFFSET ||
        (row->cfa_register != ARCH_SP && row->cfa_register != ARCH_FP) ||
        row->rules[ARCH_SP].kind != CFI_SAME || pc_slot <= 0 || fp_slot < 0 || offset <= 0 ||
        offset % 8 != 0 || offset >= 8 << 17)
        return (struct unwind_step){.kind = STEP_FULL};
    return (struct unwind_step){.kind = row->cfa_register == ARCH_SP ? STEP_FROM_SP : STEP_FROM_FP,
                                .pc_slot = (uint32_t)pc_slot,
                                .fp_slot = (uint32_t)fp_slot,
                                .cfa_words = (uint32_t)offset / 8};
}
