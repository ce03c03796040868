#include "symbols/unwind.h"

#include <dwarf.h>

#include "symbols/object.h"

enum { DEEPEST_EXPRESSION = 8 };

/* rbx, rbp and r12 to r15. libdw 0.188 takes rax for rbx, so its default is not used. */
#define CALLEE_SAVED (1U << 3 | 1U << REGISTER_FP | 0xfU << 12)

struct machine {
    const struct unwind_state *state;
    struct unwind_memory memory;
    uint64_t frame_address;
    uint64_t stack[DEEPEST_EXPRESSION];
    size_t depth;
    bool is_value; /* The result is the register's value, not where that is stored. */
};

static bool push(struct machine *machine, uint64_t value)
{
    if (machine->depth == DEEPEST_EXPRESSION)
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    return number < REGISTER_COUNT && (machine->state->known >> number & 1) &&
           push(machine, machine->state->registers[number] + offset);
}

/* Knows what compilers, signal frames and hand-written stack switches use. */
static bool execute(struct machine *machine, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    uint64_t *top = machine->depth > 0 ? &machine->stack[machine->depth - 1] : NULL;
    switch (op->atom) {
    case DW_OP_bregx:
        return push_register(machine, op->number, op->number2);
    case DW_OP_regx:
        machine->is_value = true;
        return push_register(machine, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(machine, machine->frame_address);
    case DW_OP_plus_uconst:
        if (top != NULL)
            *top += op->number;
        return top != NULL;
    case DW_OP_deref:
        return top != NULL && machine->memory.read(machine->memory.context, *top, top);
    case DW_OP_stack_value:
        machine->is_value = true;
        return true;
    default:
        return false;
    }
}

static bool evaluate(struct machine *machine, const Dwarf_Op *ops, size_t count, uint64_t *result)
{
    machine->depth = 0;
    machine->is_value = false;
    for (size_t i = 0; i < count; i++) {
        if (!execute(machine, &ops[i]))
            return false;
    }
    if (machine->depth > 0)
        *result = machine->stack[machine->depth - 1];
    return machine->depth > 0;
}

/* Returns false if the rule says nothing of the register. */
static bool restore(struct machine *machine, Dwarf_Frame *rule, unsigned number,
                    struct unwind_state *caller)
{
    Dwarf_Op storage[3];
    Dwarf_Op *ops;
    size_t count;
    uint64_t value;
    if (dwarf_frame_register(rule, (int)number, storage, &ops, &count) != 0)
        return true;
    if (count > 0 && evaluate(machine, ops, count, &value) &&
        (machine->is_value || machine->memory.read(machine->memory.context, value, &value)))
        unwind_set(caller, number, value);
    return count > 0;
}

static enum unwind_result apply(Dwarf_Frame *rule, struct unwind_state *state,
                                struct unwind_memory memory)
{
    struct machine machine = {.state = state, .memory = memory};
    struct unwind_state caller = {0};
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_info(rule, NULL, NULL, &caller.was_interrupted) != REGISTER_PC ||
        dwarf_frame_cfa(rule, &ops, &count) != 0 ||
        !evaluate(&machine, ops, count, &machine.frame_address))
        return UNWIND_LOST;

    unwind_set(&caller, REGISTER_SP, machine.frame_address);
    for (unsigned number = 0; number < REGISTER_PC; number++) {
        if (!restore(&machine, rule, number, &caller) &&
            (state->known & CALLEE_SAVED) >> number & 1)
            unwind_set(&caller, number, state->registers[number]);
    }
    if (!restore(&machine, rule, REGISTER_PC, &caller))
        return UNWIND_ROOT;
    if (!(caller.known >> REGISTER_PC & 1))
        return UNWIND_LOST;
    *state = caller;
    return caller.registers[REGISTER_PC] == 0 ? UNWIND_ROOT : UNWIND_CALLER;
}

/* NULL if the tables do not cover the address. */
static Dwarf_Frame *find_rule(struct symbol_object *object, uint64_t address)
{
    struct object_tables *tables = &object->tables;
    const struct map_entry *known = map_find(&tables->unwind_rules, address);
    if (known != NULL)
        return known->pointer;
    object_check_files(object);
    if (tables->unwind_info == NULL && object->file != NULL)
        tables->unwind_info = dwarf_getcfi_elf(object->file->elf);
    Dwarf_Frame *rule;
    if (dwarf_cfi_addrframe(tables->unwind_info, address, &rule) != 0)
        rule = NULL;
    map_insert(&tables->unwind_rules, address)->pointer = rule;
    return rule;
}

enum unwind_result symbol_unwind(struct symbol_object *object, uint64_t address,
                                 struct unwind_state *state, struct unwind_memory memory)
{
    object_lock(object);
    Dwarf_Frame *rule = find_rule(object, address);
    enum unwind_result result = rule ? apply(rule, state, memory) : UNWIND_LOST;
    object_unlock(object);
    return result;
}
