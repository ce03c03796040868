/* Signal-safe. */
#include "unwind/cfi.h"

#include "unwind/fde.h"

/* DWARF's call frame instructions. The last three hold an operand in their low six bits. */
enum {
    NOP,
    SET_LOC,
    ADVANCE_LOC1,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    DEF_CFA_SF,
    DEF_CFA_OFFSET_SF,
    VAL_OFFSET,
    VAL_OFFSET_SF,
    VAL_EXPRESSION,
    SIGN_WITH_PC = 0x2c, /* These two are arm64's. */
    SIGN,
    GNU_ARGS_SIZE,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

struct cfi_machine {
    struct memory_cursor code;
    const struct fde *entry;
    struct cfi_frame *frame;
    uintptr_t location, base;
    int depth;
    bool has_expressions;
};

static struct cfi_rule make_rule(struct cfi_machine *machine, enum cfi_kind kind, uint64_t value)
{
    if ((int64_t)value != (int32_t)value)
        machine->code.failed = true;
    return (struct cfi_rule){.kind = kind, .value = (int32_t)value};
}

static uint64_t factored(struct cfi_machine *machine, bool is_signed)
{
    return cursor_leb(&machine->code, is_signed) * machine->entry->data_factor;
}

static struct cfi_rule expression_rule(struct cfi_machine *machine, enum cfi_kind kind)
{
    uint64_t place = machine->code.at - machine->base;
    machine->has_expressions = true;
    cursor_take(&machine->code, cursor_leb(&machine->code, false));
    return make_rule(machine, kind, place);
}

static void run_register_instruction(struct cfi_machine *machine, unsigned operation,
                                     uint64_t number)
{
    bool tracked = number < ARCH_REGISTER_COUNT;
    bool is_signed = operation == OFFSET_EXTENDED_SF || operation == VAL_OFFSET_SF;
    struct cfi_rule rule = {.kind = CFI_SAME};
    switch (operation) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        rule = make_rule(machine, CFI_AT_OFFSET, factored(machine, is_signed));
        break;
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        rule = make_rule(machine, CFI_IS_OFFSET, factored(machine, is_signed));
        break;
    case RESTORE_EXTENDED:
        rule = machine->frame->initial.rules[tracked ? number : 0];
        break;
    case UNDEFINED:
        rule.kind = CFI_UNDEFINED;
        break;
    case SAME_VALUE:
        break;
    case REGISTER:
        rule = make_rule(machine, CFI_IN_REGISTER, cursor_leb(&machine->code, false));
        break;
    case EXPRESSION:
        rule = expression_rule(machine, CFI_AT_EXPRESSION);
        break;
    case VAL_EXPRESSION:
        rule = expression_rule(machine, CFI_IS_EXPRESSION);
        break;
    default:
        machine->code.failed = true;
    }
    if (tracked)
        machine->frame->row.rules[number] = rule;
}

static void run_cfa_instruction(struct cfi_machine *machine, unsigned operation)
{
    struct cfi_row *row = &machine->frame->row;
    if (operation == DEF_CFA_EXPRESSION) {
        row->cfa = expression_rule(machine, CFI_IS_EXPRESSION);
        return;
    }
    if (operation == DEF_CFA || operation == DEF_CFA_SF || operation == DEF_CFA_REGISTER)
        row->cfa_register = (uint32_t)cursor_leb(&machine->code, false);
    if (operation == DEF_CFA || operation == DEF_CFA_OFFSET)
        row->cfa = make_rule(machine, CFI_IS_OFFSET, cursor_leb(&machine->code, false));
    else if (operation != DEF_CFA_REGISTER)
        row->cfa = make_rule(machine, CFI_IS_OFFSET, factored(machine, true));
    else if (row->cfa.kind != CFI_IS_OFFSET)
        row->cfa.kind = CFI_UNDEFINED; /* An expression left no offset to keep. */
}

static void run_instruction(struct cfi_machine *machine, unsigned operation)
{
    struct cfi_frame *frame = machine->frame;
    struct memory_cursor *code = &machine->code;
    switch (operation) {
    case NOP:
        break;
    case SIGN_WITH_PC:
    case SIGN:
        /* Every return address is stripped, whether it is signed or not. */
        code->failed |= !ARCH_HAS_LINK_REGISTER;
        break;
    case SET_LOC:
        machine->location = fde_address(code, machine->entry->encoding);
        break;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        machine->location += machine->entry->code_factor *
                             cursor_unsigned(code, (size_t)1 << (operation - ADVANCE_LOC1));
        break;
    case REMEMBER_STATE:
        code->failed |= machine->depth == CFI_REMEMBERED_ROWS;
        if (!code->failed)
            frame->remembered[machine->depth++] = frame->row;
        break;
    case RESTORE_STATE:
        code->failed |= machine->depth == 0;
        if (!code->failed)
            frame->row = frame->remembered[--machine->depth];
        break;
    case DEF_CFA:
    case DEF_CFA_SF:
    case DEF_CFA_REGISTER:
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SF:
    case DEF_CFA_EXPRESSION:
        run_cfa_instruction(machine, operation);
        break;
    case GNU_ARGS_SIZE:
        cursor_leb(code, false);
        break;
    default:
        run_register_instruction(machine, operation, cursor_leb(code, false));
    }
}

static bool run_until(struct cfi_machine *machine, struct memory_cursor code, uintptr_t address)
{
    machine->code = code;
    while (machine->code.at < machine->code.end && !machine->code.failed &&
           machine->location <= address) {
        unsigned operation = (unsigned)cursor_unsigned(&machine->code, 1);
        unsigned operand = operation & 0x3f;
        if (operation >= RESTORE)
            run_register_instruction(machine, RESTORE_EXTENDED, operand);
        else if (operation >= OFFSET)
            run_register_instruction(machine, OFFSET_EXTENDED, operand);
        else if (operation >= ADVANCE_LOC)
            machine->location += machine->entry->code_factor * operand;
        else
            run_instruction(machine, operation);
    }
    return !machine->code.failed;
}

/* Copies the rule's expression, if it has one, from the tables to the frame. */
static bool keep_expression(const struct cfi_tables *tables, struct cfi_frame *frame,
                            struct cfi_rule *rule, size_t *used)
{
    if (rule->kind != CFI_AT_EXPRESSION && rule->kind != CFI_IS_EXPRESSION)
        return true;
    struct span bounds = tables->frame_bounds;
    struct memory_cursor code =
        cursor_in(bounds, bounds.start + (uint32_t)rule->value, tables->memory);
    uint64_t size = cursor_leb(&code, false);
    if (size >= CFI_EXPRESSIONS_SIZE - *used)
        return false;
    rule->value = (int32_t)*used;
    frame->expressions[(*used)++] = (uint8_t)size;
    while (size-- > 0)
        frame->expressions[(*used)++] = (uint8_t)cursor_unsigned(&code, 1);
    return !code.failed;
}

static bool keep_expressions(const struct cfi_tables *tables, struct cfi_frame *frame)
{
    size_t used = 0;
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        if (!keep_expression(tables, frame, &frame->row.rules[number], &used))
            return false;
    return keep_expression(tables, frame, &frame->row.cfa, &used);
}

/* The tables have the return address as a register's value, which the call itself has spoilt. */
static void move_return_address(struct cfi_frame *frame, uint64_t column)
{
    struct cfi_rule *rules = frame->row.rules;
    if (column == ARCH_PC)
        return;
    rules[ARCH_PC] = rules[column].kind == CFI_SAME
                         ? (struct cfi_rule){(int32_t)column, CFI_IN_REGISTER}
                         : rules[column];
    rules[ARCH_LR].kind = CFI_UNDEFINED;
}

/* glibc's arm64 resolver describes the 16 bytes that the linker's stub pushed, with the return
 * address in them, as lying outside its frame. It pops them, so they are not the caller's. */
static void pop_stubs_words(struct cfi_frame *frame)
{
    struct cfi_rule *rules = frame->row.rules;
    if (!frame->is_signal_frame && frame->row.cfa_register == ARCH_SP &&
        rules[ARCH_PC].kind == CFI_AT_OFFSET && rules[ARCH_PC].value == 8 &&
        rules[ARCH_SP].kind == CFI_SAME)
        rules[ARCH_SP] = (struct cfi_rule){16, CFI_IS_OFFSET};
}

bool cfi_find(const struct cfi_tables *tables, uintptr_t address, struct cfi_frame *frame)
{
    struct fde entry;
    if (!fde_find(tables, address, &entry))
        return false;

    struct cfi_machine machine = {.entry = &entry,
                                  .frame = frame,
                                  .location = entry.function,
                                  .base = tables->frame_bounds.start};
    frame->is_signal_frame = entry.is_signal_frame;
    frame->row = frame->initial = (struct cfi_row){.cfa.kind = CFI_UNDEFINED};
    if (!run_until(&machine, entry.common, address))
        return false;
    frame->initial = frame->row;
    if (!run_until(&machine, entry.own, address) || frame->row.cfa.kind == CFI_UNDEFINED)
        return false;
    move_return_address(frame, entry.return_column);
    if (ARCH_HAS_LINK_REGISTER)
        pop_stubs_words(frame);
    return !machine.has_expressions || keep_expressions(tables, frame);
}
