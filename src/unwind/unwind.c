/* Signal-safe. */
#include "unwind/unwind.h"

#include "unwind/steps.h"

enum walk_outcome { GO_ON, AT_ROOT, LOST, NEEDS_ALL_REGISTERS };

#define BASIC_REGISTERS (ARCH_BIT(ARCH_PC) | ARCH_BIT(ARCH_SP) | ARCH_BIT(ARCH_FP))

enum {
    MAX_STEPS = 2 * UNWIND_MAX_FRAMES, /* Hidden frames are steps too. */
    MAX_GUESSED_FRAME = 1 << 20,
    ENTRY_FRAME_SIZE = 32, /* The loader's entry code has no tables, and uses this much stack. */
};

static void enter_stack(struct unwind *unwind, uintptr_t sp)
{
    for (int i = 0; i < UNWIND_STACK_COUNT; i++)
        if (span_holds(unwind->stacks[i], sp - ARCH_RED_ZONE,
                       ARCH_RED_ZONE > 0 ? ARCH_RED_ZONE : 8))
            memory_set_in_place(&unwind->memory,
                                (struct span){sp - ARCH_RED_ZONE, unwind->stacks[i].end});
}

static bool enter_module(struct unwind *unwind, uintptr_t address)
{
    struct unwind_module *module = &unwind->module;
    if (address - module->range.start < module->range.end - module->range.start)
        return true;

    bool left_vdso = module->role == UNWIND_VDSO;
    if (!unwind_enter_module(unwind, address)) {
        *module = (struct unwind_module){0};
        return false;
    }
    if (module->role == UNWIND_AGENT && (unwind->hides_leaf || left_vdso)) {
        /* The agent forwards no call to the vDSO, so that was its own look at the clock. */
        unwind->count = unwind->sure_count = 0;
        unwind->hides_leaf = false;
    }
    return true;
}

static void note_sp(struct unwind *unwind, uint32_t frame, uint64_t sp)
{
    if (__builtin_expect(unwind->stack_pointers != NULL, 0))
        unwind->stack_pointers[frame] = sp;
}

static bool knows_fp(const struct unwind *unwind)
{
    return unwind->registers.known & ARCH_BIT(ARCH_FP);
}

static bool has_inferred(const struct unwind *unwind)
{
    return unwind->count_before_inference != UINT32_MAX;
}

/* Takes cached steps for as long as they stay in the current module. This is the hot loop. */
static enum walk_outcome run_cached(struct unwind *unwind, struct unwind_step step, int *steps_left)
{
    const uint64_t base = unwind->module.frame_base;
    const uint32_t is_shown = unwind->module.role != UNWIND_AGENT;
    const struct span range = unwind->module.range;
    const uint64_t salt = unwind->module.salt;
    uint64_t *value = unwind->registers.value;
    uint64_t pc = 0, sp = value[ARCH_SP], fp = value[ARCH_FP];
    uint32_t count = unwind->count, read_count = unwind->read_count;
    int left = *steps_left;
    enum walk_outcome outcome = GO_ON;
    unwind->is_exact = false;

    for (;;) {
        uint64_t cfa = (step.kind == STEP_FROM_SP ? sp : fp) + (uint64_t)step.cfa_words * 8;
        /* Only a switch of stacks moves down, and then not by a little. */
        if (__builtin_expect(sp - cfa < MAX_GUESSED_FRAME / 16, 0) ||
            !memory_read(&unwind->memory, cfa - (uint64_t)step.pc_slot * 8, &pc) ||
            (step.fp_slot && !memory_read(&unwind->memory, cfa - step_fp_depth(step), &fp))) {
            outcome = LOST;
            break;
        }
        pc = arch_strip(pc);
        sp = cfa;
        if (step.kind == STEP_FROM_FP && unwind->fp_address != 0)
            unwind->read_addresses[read_count++ % UNWIND_MAX_READS] = unwind->fp_address;
        if (step.fp_slot)
            unwind->fp_address = cfa - step_fp_depth(step);
        unwind->read_addresses[read_count++ % UNWIND_MAX_READS] = cfa - (uint64_t)step.pc_slot * 8;
        if (pc - 1 - range.start >= range.end - range.start || count == UNWIND_MAX_FRAMES ||
            --left <= 0)
            break;
        step = step_find(unwind, salt, pc - 1);
        if (step.kind != STEP_FROM_SP && step.kind != STEP_FROM_FP)
            break;
        note_sp(unwind, count, sp);
        unwind->frames[count] = base + pc - 1;
        count += is_shown;
    }

    if (count != unwind->count)
        unwind->count = unwind->sure_count = count;
    *steps_left = left;
    unwind->read_count = read_count;
    value[ARCH_PC] = pc;
    value[ARCH_SP] = sp;
    value[ARCH_FP] = fp;
    unwind->registers.known = BASIC_REGISTERS;
    return outcome;
}

/* /proc tells a sleeper's pc and sp but not its frame pointer. In a frame of fixed size, the
 * prologue shows where that is. The callers are then kept only if they lead to the root. */
static bool infer_fp(struct unwind *unwind, uintptr_t address)
{
    uintptr_t function = unwind->find_function ? unwind->find_function(unwind, address) : 0;
    uint8_t prologue[ARCH_PROLOGUE_SIZE];
    size_t size = address - function < sizeof prologue ? address - function : sizeof prologue;
    if (function == 0 || !unwind_read_code(unwind, function, prologue, size))
        return false;
    uint64_t saved = 0;
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        saved |= (uint64_t)(unwind->rules.row.rules[number].kind == CFI_AT_OFFSET) << number;
    uint64_t *value = unwind->registers.value;
    value[ARCH_FP] = value[ARCH_SP] + arch_frame_pointer_distance(prologue, size, saved);
    unwind->registers.known |= ARCH_BIT(ARCH_FP);
    if (!has_inferred(unwind))
        unwind->count_before_inference = unwind->count;
    return true;
}

static enum walk_outcome step_in_full(struct unwind *unwind, uintptr_t address)
{
    struct evaluation *evaluation = &unwind->evaluation;
    unwind->read_count += UNWIND_MAX_READS + 1;
    evaluation->frame = &unwind->rules;
    evaluation->memory = &unwind->memory;
    evaluation->callee = &unwind->registers;
    if (!step_find_rules(unwind, address))
        return LOST;
    if (!evaluate_frame(evaluation) &&
        (knows_fp(unwind) || !infer_fp(unwind, address) || !evaluate_frame(evaluation)))
        return evaluation->lacked_register && !unwind->in_full ? NEEDS_ALL_REGISTERS : LOST;

    const uint64_t *before = unwind->registers.value, *after = evaluation->caller.value;
    if (after[ARCH_SP] == before[ARCH_SP] && after[ARCH_PC] == before[ARCH_PC])
        return LOST;
    unwind->registers = evaluation->caller;
    unwind->is_exact = unwind->rules.is_signal_frame;
    if (unwind->is_exact) {
        unwind->has_met_signal = true;
        /* The trampoline is the kernel's doing: a handler goes right under what it interrupted. */
        if (unwind->count > 1)
            unwind->sure_count = --unwind->count;
        enter_stack(unwind, unwind->registers.value[ARCH_SP]);
    }
    return GO_ON;
}

static bool is_return_address(struct unwind *unwind, uintptr_t pc)
{
    uint8_t code[ARCH_CALL_SIZE];
    return unwind_read_code(unwind, pc - sizeof code, code, sizeof code) &&
           arch_follows_call(code + sizeof code);
}

static bool read_guess(struct unwind *unwind, uintptr_t address, uint64_t *pc)
{
    if ((unwind->may_guess != NULL && !unwind->may_guess(unwind, address)) ||
        !memory_read(&unwind->memory, address, pc))
        return false;
    *pc = arch_strip(*pc);
    return true;
}

static bool knows_link(const struct unwind *unwind)
{
    return unwind->registers.known & ARCH_BIT(ARCH_LR);
}

/* Finds where a stub or a leaf routine returns, which has saved nothing. */
static bool guess_leaf_return(struct unwind *unwind, uint64_t *pc)
{
    enum { CODE_AHEAD = 128 };
    const uint64_t *value = unwind->registers.value;
    if (!ARCH_HAS_LINK_REGISTER)
        return read_guess(unwind, value[ARCH_SP], pc) && is_return_address(unwind, *pc);
    uint8_t code[CODE_AHEAD];
    size_t size = sizeof code;
    while (size > 0 && !unwind_read_code(unwind, value[ARCH_PC], code, size))
        size = size > 4 ? size / 2 : 0;
    *pc = arch_strip(value[ARCH_LR]);
    return knows_link(unwind) && !arch_link_is_stale(code, size) && is_return_address(unwind, *pc);
}

static bool follow_record(struct unwind *unwind, uint64_t record, uint64_t *pc)
{
    uint64_t *value = unwind->registers.value;
    if (!read_guess(unwind, record + ARCH_RECORD_PC * sizeof record, pc) ||
        !memory_read(&unwind->memory, record + ARCH_RECORD_FP * sizeof record, &value[ARCH_FP]))
        return false;
    value[ARCH_SP] = record + ARCH_RECORD_WORDS * sizeof record;
    return true;
}

static enum walk_outcome go_by_guess_to(struct unwind *unwind, uint64_t pc)
{
    unwind->registers.value[ARCH_PC] = pc;
    unwind->registers.known &= BASIC_REGISTERS;
    unwind->is_exact = false;
    unwind->has_guessed = unwind->has_ever_guessed = true;
    unwind->is_sp_unsure = ARCH_HAS_LINK_REGISTER;
    return GO_ON;
}

static enum walk_outcome step_by_guess(struct unwind *unwind, bool in_module)
{
    uint64_t *value = unwind->registers.value;
    uint64_t sp = value[ARCH_SP], fp = value[ARCH_FP], pc;
    unwind->read_count += UNWIND_MAX_READS + 1;
    if (in_module && unwind->stacks[UNWIND_THREAD_STACK].end - sp <= ENTRY_FRAME_SIZE)
        return AT_ROOT;

    if (unwind->is_exact && in_module && guess_leaf_return(unwind, &pc))
        value[ARCH_SP] = sp + (ARCH_HAS_LINK_REGISTER ? 0 : sizeof pc);
    else if (!knows_fp(unwind) || fp - sp >= MAX_GUESSED_FRAME || fp % 8 != 0 ||
             !follow_record(unwind, fp, &pc))
        return LOST;
    return go_by_guess_to(unwind, pc);
}

/* The frame that a guess has led to shows where it is, if it has a frame record of its own. One
 * that has none may be anywhere, so what it returns to is checked too. */
static void settle_sp(struct unwind *unwind, struct unwind_step step)
{
    uint64_t *value = unwind->registers.value;
    uint64_t sp = value[ARCH_FP] + step_fp_depth(step) - (uint64_t)step.cfa_words * 8;
    if (step.kind == STEP_FROM_SP && step.fp_slot != 0 && knows_fp(unwind) &&
        sp - value[ARCH_SP] < MAX_GUESSED_FRAME)
        value[ARCH_SP] = sp;
    else
        unwind->has_guessed = step.kind != STEP_FROM_FP;
    unwind->is_sp_unsure = false;
}

static enum walk_outcome leave_leaf(struct unwind *unwind, struct unwind_step step)
{
    uint64_t *value = unwind->registers.value, pc;
    unwind->read_count += UNWIND_MAX_READS + 1;
    value[ARCH_SP] += (uint64_t)step.cfa_words * 8;
    if (knows_link(unwind)) {
        value[ARCH_PC] = arch_strip(value[ARCH_LR]);
        unwind->registers.known &= BASIC_REGISTERS;
        unwind->is_exact = false;
        return GO_ON;
    }
    /* /proc does not tell a sleeper's link register. Its caller is then lost, but GCC puts that
     * one's frame record at the bottom of its frame. */
    if (unwind->count > 1 || !follow_record(unwind, value[ARCH_SP], &pc))
        return LOST;
    unwind->registers.known |= ARCH_BIT(ARCH_FP);
    unwind->count_before_inference = unwind->count;
    return go_by_guess_to(unwind, pc);
}

static struct unwind_step find_step(struct unwind *unwind, uintptr_t address)
{
    struct unwind_step step = step_find(unwind, unwind->module.salt, address);
    if (__builtin_expect(step.kind != STEP_UNKNOWN, 1) || unwind->seek_rules == NULL)
        return step;
    unwind->seek_rules(unwind);
    return step_find(unwind, unwind->module.salt, address);
}

/* Hand-made fibers end with a return address of 0. On a thread's own stack that is a wrong
 * table's garbage. */
static bool may_end_with_zero(const struct unwind *unwind)
{
    struct span own = unwind->stacks[UNWIND_THREAD_STACK];
    bool on_fiber = own.end != 0 && !span_holds(own, unwind->registers.value[ARCH_SP], 0);
    /* With a link register, so does the first thread of a program on musl. */
    bool is_at_top =
        ARCH_HAS_LINK_REGISTER && own.end - unwind->registers.value[ARCH_SP] <= ENTRY_FRAME_SIZE;
    return (on_fiber || is_at_top || unwind->trusts_rules) && !unwind->has_guessed &&
           !has_inferred(unwind);
}

/* A runtime's frames rest on more than tables, so what follows them is checked as after a guess. */
static bool cross(struct unwind *unwind, uintptr_t address, bool in_module,
                  enum walk_outcome *outcome)
{
    enum unwind_crossing crossing =
        unwind->cross != NULL ? unwind->cross(unwind, address, in_module) : UNWIND_DECLINED;
    if (crossing == UNWIND_DECLINED)
        return false;
    unwind->read_count += UNWIND_MAX_READS + 1;
    unwind->has_guessed = unwind->has_ever_guessed = true;
    unwind->is_sp_unsure = ARCH_HAS_LINK_REGISTER;
    *outcome = crossing == UNWIND_CROSSED ? GO_ON : LOST;
    return true;
}

/* Where nearly all code keeps frame records, one leads on to sure frames after garbage too. So the
 * first address in no module must follow a call. */
static bool may_be_generated(struct unwind *unwind, uintptr_t pc)
{
    if (unwind->is_exact || unwind->has_guessed || unwind->trusts_rules)
        return true;
    const uint8_t *code =
        pc % ARCH_CALL_SIZE == 0 ? memory_fetch(&unwind->memory, pc - ARCH_CALL_SIZE) : NULL;
    return code != NULL && arch_follows_call(code + ARCH_CALL_SIZE);
}

static enum walk_outcome take_frame(struct unwind *unwind, int *steps_left)
{
    uintptr_t pc = unwind->registers.value[ARCH_PC], address = pc - !unwind->is_exact;
    if (pc == 0 && !unwind->is_exact)
        return may_end_with_zero(unwind) ? AT_ROOT : LOST;

    enum walk_outcome outcome;
    if (!enter_module(unwind, address)) {
        if (cross(unwind, address, false, &outcome))
            return outcome;
        if (ARCH_HAS_LINK_REGISTER && !may_be_generated(unwind, pc))
            return LOST;
        /* Generated code or garbage. Unless it is sure itself, a sure frame must follow. */
        note_sp(unwind, unwind->count, unwind->registers.value[ARCH_SP]);
        unwind->frames[unwind->count++] = address & UNWIND_ADDRESS_MASK;
        if (unwind->is_exact || (unwind->trusts_rules && !unwind->has_guessed))
            unwind->sure_count = unwind->count;
        return step_by_guess(unwind, false);
    }

    struct unwind_step step = find_step(unwind, address);
    if (step.kind == STEP_FIBER_EXIT && !unwind->is_exact)
        return AT_ROOT;
    if (step.kind == STEP_UNKNOWN && cross(unwind, address, true, &outcome))
        return outcome;
    if ((unwind->has_guessed || step.kind == STEP_UNKNOWN) && !unwind->is_exact &&
        step.kind != STEP_FULL && !is_return_address(unwind, pc))
        return LOST;
    unwind->has_guessed = false;
    if (ARCH_HAS_LINK_REGISTER && unwind->is_sp_unsure)
        settle_sp(unwind, step);
    note_sp(unwind, unwind->count, unwind->registers.value[ARCH_SP]);
    if (unwind->module.role != UNWIND_AGENT)
        unwind->frames[unwind->count++] = unwind->module.frame_base + address;
    unwind->sure_count = unwind->count;

    if (step.kind == STEP_ROOT)
        return AT_ROOT;
    if (step.kind == STEP_UNKNOWN)
        return step_by_guess(unwind, true);
    if (ARCH_HAS_LINK_REGISTER && step.kind == STEP_LEAF && !unwind->in_full)
        return leave_leaf(unwind, step);
    bool has_fp = knows_fp(unwind);
    if (unwind->in_full || (step.kind != STEP_FROM_SP && (step.kind != STEP_FROM_FP || !has_fp)))
        return step_in_full(unwind, address);
    /* Cached steps take the frame pointer for granted, so go one at a time until one restores it.
     */
    bool is_sure = has_fp && !(ARCH_HAS_LINK_REGISTER && unwind->has_guessed);
    outcome = run_cached(unwind, step, is_sure ? steps_left : &(int){1});
    if (!has_fp && step.fp_slot == 0)
        unwind->registers.known &= ~ARCH_BIT(ARCH_FP);
    return outcome;
}

static SAMPLE_PATH enum walk_outcome walk(struct unwind *unwind, const struct registers *start,
                                          bool is_exact, bool in_full)
{
    unwind->registers = *start;
    unwind->memory.in_place_count = 0;
    unwind->memory.copied = (struct span){0};
    unwind->module = (struct unwind_module){0};
    unwind->count = unwind->sure_count = unwind->read_count = 0;
    unwind->count_before_inference = UINT32_MAX;
    unwind->fp_address = 0;
    unwind->is_exact = is_exact;
    unwind->has_guessed = unwind->has_ever_guessed = unwind->has_met_signal = false;
    unwind->is_sp_unsure = false;
    unwind->in_full = in_full;
    unwind->hides_leaf = unwind->starts_in_agent;
    enter_stack(unwind, start->value[ARCH_SP]);

    enum walk_outcome outcome = GO_ON;
    for (int left = MAX_STEPS; outcome == GO_ON && left > 0 && unwind->count < UNWIND_MAX_FRAMES;
         left--)
        outcome = take_frame(unwind, &left);
    return outcome;
}

SAMPLE_PATH void unwind_stack(struct unwind *unwind, const struct registers *start, bool is_exact)
{
    enum walk_outcome outcome = walk(unwind, start, is_exact, false);
    if (outcome == NEEDS_ALL_REGISTERS)
        outcome = walk(unwind, start, is_exact, true);
    unwind->is_truncated = outcome != AT_ROOT;
    if (unwind->is_truncated)
        unwind->count = unwind->sure_count < unwind->count_before_inference
                            ? unwind->sure_count
                            : unwind->count_before_inference;
}
