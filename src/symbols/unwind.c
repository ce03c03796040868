#include "symbols/unwind.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/elf/spare_tables.h"
#include "symbols/locate.h"
#include "symbols/object.h"

enum { DEEPEST_EXPRESSION = 8, LONGEST_PROLOGUE = 64 };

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
    struct unwind_state caller = {.is_inferred = state->is_inferred};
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
    if (caller.registers[REGISTER_PC] != 0)
        return UNWIND_CALLER;
    return caller.is_inferred ? UNWIND_LOST : UNWIND_ROOT;
}

static Dwarf_CFI *spare_unwind_info(struct symbol_object *object)
{
    struct object_tables *tables = &object->tables;
    if (!tables->has_spare_unwind_info && object->file != NULL) {
        object_seek_debug_files(object);
        tables->spare_unwind_file = spare_tables_file(object->file, object->debug_file);
        if (tables->spare_unwind_file != NULL)
            tables->spare_unwind_info = dwarf_getcfi_elf(tables->spare_unwind_file->elf);
    }
    tables->has_spare_unwind_info = true;
    return tables->spare_unwind_info;
}

bool symbol_spare_tables(struct symbol_object *object, bool seeks_debug_file, uint64_t *origin,
                         struct buffer *out)
{
    if (!object_try_lock(object))
        return false;
    object_check_files(object);
    struct elf_file *local = NULL;
    char *path = NULL;
    if (seeks_debug_file && object->file != NULL && !object->has_sought_debug_file &&
        !debug_info_present(object->file))
        local = locate_debug_file(object->path, object->build_id, object->file, false, &path);
    struct spare_tables tables = {0};
    if (object->file != NULL)
        spare_tables_read(object->file, local ? local : object->debug_file, &tables);
    bool is_sound = object_check_files(object);
    if (is_sound && tables.bytes.size > 0)
        buffer_put(out, tables.bytes.data, tables.bytes.size);
    *origin = tables.origin;
    buffer_free(&tables.bytes);
    elf_file_close(local);
    free(path);
    object_unlock(object);
    return is_sound;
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
    if (dwarf_cfi_addrframe(tables->unwind_info, address, &rule) != 0 &&
        dwarf_cfi_addrframe(spare_unwind_info(object), address, &rule) != 0)
        rule = NULL;
    map_insert(&tables->unwind_rules, address)->pointer = rule;
    return rule;
}

/* The bytes that a function's first instructions take from the stack for its variables. */
static uint64_t room_for_locals(const unsigned char *code, size_t size)
{
    for (size_t at = 0; at + 7 <= size; at++) {
        uint32_t amount = 0;
        if (memcmp(code + at, "\x48\x83\xec", 3) == 0) /* sub $imm8,%rsp */
            return code[at + 3];
        if (memcmp(code + at, "\x48\x83\xc4\x80", 4) == 0) /* add $-128,%rsp */
            return 128;
        if (memcmp(code + at, "\x48\x81\xec", 3) == 0) { /* sub $imm32,%rsp */
            memcpy(&amount, code + at + 3, sizeof amount);
            return amount;
        }
    }
    return 0;
}

/* /proc tells a sleeper's pc and sp but not its frame pointer. In a frame of fixed size, that is
 * above the variables and the saved registers. */
static bool infer_frame_pointer(struct symbol_object *object, Dwarf_Frame *rule, uint64_t address,
                                struct unwind_state *state)
{
    object_load_extents(object);
    const struct range *function = ranges_find(&object->tables.extents, address, NULL);
    if (function == NULL) {
        object_load_functions(object);
        function = ranges_find(&object->tables.functions.ranges, address, NULL);
    }
    struct elf_section text;
    if (function == NULL || !elf_section_named(object->file, ".text", &text) ||
        function->low < text.header.sh_addr || address - text.header.sh_addr >= text.header.sh_size)
        return false;
    size_t before_call = address - function->low;
    uint64_t size =
        room_for_locals(text.bytes + (function->low - text.header.sh_addr),
                        before_call < LONGEST_PROLOGUE ? before_call : LONGEST_PROLOGUE);
    for (unsigned number = 0; number < REGISTER_PC; number++) {
        Dwarf_Op storage[3];
        Dwarf_Op *ops;
        size_t count;
        if (number != REGISTER_FP && (CALLEE_SAVED >> number & 1) &&
            dwarf_frame_register(rule, (int)number, storage, &ops, &count) == 0 && count > 0)
            size += sizeof(uint64_t);
    }
    unwind_set(state, REGISTER_FP, state->registers[REGISTER_SP] + size);
    state->is_inferred = true;
    return true;
}

enum unwind_result symbol_unwind(struct symbol_object *object, uint64_t address,
                                 struct unwind_state *state, struct unwind_memory memory)
{
    object_lock(object);
    Dwarf_Frame *rule = find_rule(object, address);
    enum unwind_result result = rule ? apply(rule, state, memory) : UNWIND_LOST;
    if (result == UNWIND_LOST && rule != NULL && !(state->known >> REGISTER_FP & 1) &&
        elf_file_is_intact(object->file) && infer_frame_pointer(object, rule, address, state))
        result = apply(rule, state, memory);
    object_unlock(object);
    return result;
}
