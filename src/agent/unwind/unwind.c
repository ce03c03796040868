/* Signal-safe. */
#include "agent/unwind/unwind.h"

#include "agent/unwind/steps.h"

enum outcome { GO_ON, AT_ROOT, LOST, NEEDS_ALL_REGISTERS };

enum {
    BASIC_REGISTERS = 1 << ARCH_PC | 1 << ARCH_SP | 1 << ARCH_FP,
    MAX_STEPS = 2 * WIRE_MAX_FRAMES, /* Hidden frames are steps too. */
    MAX_GUESSED_FRAME = 1 << 20,
    ENTRY_FRAME_SIZE = 32, /* The loader's entry code has no tables, and uses this much stack. */
};

static void enter_stack(struct unwind *unwind, uintptr_t sp)
{
    for (int i = 0; i < UNWIND_STACK_COUNT; i++)
        if (span_holds(unwind->stacks[i], sp - ARCH_RED_ZONE, ARCH_RED_ZONE))
            unwind->memory.known = (struct span){sp - ARCH_RED_ZONE, unwind->stacks[i].end};
}

static bool enter_object(struct unwind *unwind, uintptr_t address)
{
    struct object *object = &unwind->object;
    if (address - object->range.start < object->range.end - object->range.start)
        return true;

    bool left_vdso = object->file != NULL && object->file->is.role == OBJECT_VDSO;
    if (span_holds(unwind->library.range, address, 1)) {
        *object = unwind->library;
    } else if (!object_find(address, object)) {
        *object = (struct object){0};
        return false;
    } else if (!object->file->is.is_lasting) {
        unwind->salt = scramble(unwind->salt + object_salt(object));
        object->is_running = address == unwind->leaf;
        unwind->library = *object;
    }
    unwind->step_salt = step_salt(object);
    if (object->file->is.role != OBJECT_AGENT) {
        if (atomic_load_explicit(&object->file->announced, memory_order_acquire) != unwind->epoch)
            unwind->meet(unwind->argument, object);
    } else if (unwind->hides_leaf || left_vdso) {
        /* The agent forwards no call to the vDSO, so that was its own look at the clock. */
        unwind->count = unwind->sure_count = 0;
        unwind->hides_leaf = false;
    }
    return true;
}

/* Takes cached steps for as long as they stay in the current object. This is the hot loop. */
static enum outcome run_cached(struct unwind *unwind, struct step step, int *steps_left)
{
    const struct object *object = &unwind->object;
    const uint64_t base = WIRE_FRAME(object->index, 0) - object->bias;
    const uint32_t is_shown = object->file->is.role != OBJECT_AGENT;
    const struct span range = object->range;
    const uint64_t salt = unwind->step_salt;
    uint64_t *value = unwind->registers.value;
    uint64_t pc = 0, sp = value[ARCH_SP], fp = value[ARCH_FP];
    uint32_t count = unwind->count, place_count = unwind->place_count;
    int left = *steps_left;
    enum outcome outcome = GO_ON;

    for (;;) {
        uint64_t cfa = (step.kind == STEP_FROM_SP ? sp : fp) + (uint64_t)step.cfa_words * 8;
        /* Only a switch of stacks moves down, and then not by a little. */
        if (UNLIKELY(sp - cfa < MAX_GUESSED_FRAME / 16) ||
            !memory_read(&unwind->memory, cfa - (uint64_t)step.pc_slot * 8, &pc) ||
            (step.fp_slot &&
             !memory_read(&unwind->memory, cfa - (uint64_t)step.fp_slot * 8, &fp))) {
            outcome = LOST;
            break;
        }
        sp = cfa;
        if (step.kind == STEP_FROM_FP && unwind->fp_place != 0)
            unwind->places[place_count++ % UNWIND_MAX_PLACES] = unwind->fp_place;
        if (step.fp_slot)
            unwind->fp_place = cfa - (uint64_t)step.fp_slot * 8;
        unwind->places[place_count++ % UNWIND_MAX_PLACES] = cfa - (uint64_t)step.pc_slot * 8;
        if (pc - 1 - range.start >= range.end - range.start || count == WIRE_MAX_FRAMES ||
            --left <= 0)
            break;
        step = step_find(object, salt, pc - 1, &unwind->memory, &unwind->rules);
        if (step.kind != STEP_FROM_SP && step.kind != STEP_FROM_FP)
            break;
        unwind->frames[count] = base + pc - 1;
        count += is_shown;
    }

    if (count != unwind->count)
        unwind->count = unwind->sure_count = count;
    *steps_left = left;
    unwind->place_count = place_count;
    value[ARCH_PC] = pc;
    value[ARCH_SP] = sp;
    value[ARCH_FP] = fp;
    unwind->registers.known = BASIC_REGISTERS;
    unwind->is_exact = false;
    return outcome;
}

static enum outcome step_in_full(struct unwind *unwind, uintptr_t address)
{
    struct cfi_tables tables;
    struct evaluation *evaluation = &unwind->evaluation;
    unwind->place_count += UNWIND_MAX_PLACES + 1;
    evaluation->tables = &tables;
    evaluation->memory = &unwind->memory;
    evaluation->callee = &unwind->registers;
    if (!object_find_rules(&unwind->object, address, &unwind->memory, &tables, &unwind->rules))
        return LOST;
    if (!evaluate_row(evaluation, &unwind->rules.row))
        return evaluation->lacked_register && !unwind->in_full ? NEEDS_ALL_REGISTERS : LOST;

    const uint64_t *before = unwind->registers.value, *after = evaluation->caller.value;
    if (after[ARCH_SP] == before[ARCH_SP] && after[ARCH_PC] == before[ARCH_PC])
        return LOST;
    unwind->registers = evaluation->caller;
    unwind->is_exact = unwind->rules.is_signal_frame;
    if (unwind->is_exact) {
        /* The trampoline is the kernel's doing: a handler goes right under what it interrupted. */
        if (unwind->count > 1)
            unwind->sure_count = --unwind->count;
        enter_stack(unwind, unwind->registers.value[ARCH_SP]);
    }
    return GO_ON;
}

static bool is_return_address(const struct object *object, uintptr_t pc)
{
    uint8_t code[ARCH_CALL_SIZE];
    return object_read_code(object, pc - sizeof code, code, sizeof code) &&
           arch_follows_call(code + sizeof code);
}

/* Without the kernel's copies, only what cannot vanish may be the subject of a guess. */
static bool may_guess_at(const struct unwind *unwind, uintptr_t place)
{
    uint64_t pc;
    if (!memory_copy_is_refused())
        return true;
    if (!span_holds(unwind->memory.known, place - 8, 16))
        return false;
    __builtin_memcpy(&pc, (const void *)place, sizeof pc);
    return !describe_can_vanish(pc - 1) && !describe_can_vanish(pc);
}

static enum outcome step_by_guess(struct unwind *unwind, bool in_object)
{
    uint64_t *value = unwind->registers.value;
    uint64_t sp = value[ARCH_SP], fp = value[ARCH_FP], pc;
    struct object caller;
    unwind->place_count += UNWIND_MAX_PLACES + 1;
    if (in_object && unwind->stacks[UNWIND_THREAD_STACK].end - sp <= ENTRY_FRAME_SIZE)
        return AT_ROOT;

    if (unwind->is_exact && in_object && may_guess_at(unwind, sp) &&
        memory_read(&unwind->memory, sp, &pc) && object_find(pc, &caller) &&
        is_return_address(&caller, pc)) {
        value[ARCH_SP] = sp + 8; /* A stub or a leaf routine, which has pushed nothing. */
    } else if (fp - sp < MAX_GUESSED_FRAME && fp % 8 == 0 && may_guess_at(unwind, fp + 8) &&
               memory_read(&unwind->memory, fp + 8, &pc) &&
               memory_read(&unwind->memory, fp, &value[ARCH_FP])) {
        value[ARCH_SP] = fp + 16;
    } else {
        return LOST;
    }
    value[ARCH_PC] = pc;
    unwind->registers.known = BASIC_REGISTERS;
    unwind->is_exact = false;
    unwind->has_guessed = true;
    return GO_ON;
}

static struct step find_step(struct unwind *unwind, uintptr_t address)
{
    const struct object *object = &unwind->object;
    struct step step =
        step_find(object, unwind->step_salt, address, &unwind->memory, &unwind->rules);
    if (LIKELY(step.kind != STEP_UNKNOWN) || object->file->is.role > OBJECT_EXECUTABLE)
        return step;
    if (object->file->supplied == NULL)
        unwind->ask(unwind->argument, object);
    unwind->step_salt = step_salt(object);
    return step_find(object, unwind->step_salt, address, &unwind->memory, &unwind->rules);
}

static enum outcome take_frame(struct unwind *unwind, int *steps_left)
{
    uintptr_t pc = unwind->registers.value[ARCH_PC], address = pc - !unwind->is_exact;
    if (pc == 0 && !unwind->is_exact) {
        /* Hand-made fibers end so. On a thread's own stack it is a wrong table's garbage. */
        struct span own = unwind->stacks[UNWIND_THREAD_STACK];
        bool on_fiber = own.end != 0 && !span_holds(own, unwind->registers.value[ARCH_SP], 0);
        return on_fiber && !unwind->has_guessed ? AT_ROOT : LOST;
    }

    const struct object *object = &unwind->object;
    if (!enter_object(unwind, address)) {
        /* Generated code or garbage: kept only if it is the leaf or a sure frame follows. */
        unwind->frames[unwind->count++] = WIRE_FRAME(0, address);
        if (unwind->is_exact)
            unwind->sure_count = unwind->count;
        return step_by_guess(unwind, false);
    }

    uint64_t frame = WIRE_FRAME(object->index, address - object->bias);
    struct step step = find_step(unwind, address);
    if (step.kind == STEP_FIBER_EXIT && !unwind->is_exact)
        return AT_ROOT;
    if ((unwind->has_guessed || step.kind == STEP_UNKNOWN) && !unwind->is_exact &&
        step.kind != STEP_FULL && !is_return_address(object, pc))
        return LOST;
    unwind->has_guessed = false;
    if (object->file->is.role != OBJECT_AGENT)
        unwind->frames[unwind->count++] = frame;
    unwind->sure_count = unwind->count;

    if (step.kind == STEP_ROOT)
        return AT_ROOT;
    if (step.kind == STEP_UNKNOWN)
        return step_by_guess(unwind, true);
    if (unwind->in_full || (step.kind != STEP_FROM_SP && step.kind != STEP_FROM_FP))
        return step_in_full(unwind, address);
    return run_cached(unwind, step, steps_left);
}

static enum outcome walk(struct unwind *unwind, const struct registers *start, bool in_full)
{
    unwind->registers = *start;
    unwind->memory = (struct memory){.window = unwind->window, .window_size = UNWIND_WINDOW_SIZE};
    unwind->object = (struct object){0};
    unwind->library.range = (struct span){0};
    unwind->leaf = start->value[ARCH_PC];
    unwind->salt = 0;
    unwind->count = unwind->sure_count = unwind->place_count = 0;
    unwind->fp_place = 0;
    unwind->is_exact = true;
    unwind->has_guessed = false;
    unwind->in_full = in_full;
    unwind->hides_leaf = unwind->starts_in_agent;
    enter_stack(unwind, start->value[ARCH_SP]);

    enum outcome outcome = GO_ON;
    for (int left = MAX_STEPS; outcome == GO_ON && left > 0 && unwind->count < WIRE_MAX_FRAMES;
         left--)
        outcome = take_frame(unwind, &left);
    return outcome;
}

void unwind_stack(struct unwind *unwind, const struct registers *start)
{
    enum outcome outcome = walk(unwind, start, false);
    if (outcome == NEEDS_ALL_REGISTERS)
        outcome = walk(unwind, start, true);
    unwind->is_truncated = outcome != AT_ROOT;
    if (unwind->is_truncated)
        unwind->count = unwind->sure_count;
}
