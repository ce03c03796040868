/* Signal-safe. */
#include "unwind/evaluate.h"

/* The DWARF operations that compilers and hand-written assembly use in unwind tables. */
enum {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_SWAP = 0x16,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_OR = 0x21,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_XOR = 0x27,
    OP_EQ = 0x29,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

static bool read_register(struct evaluation *evaluation, uint64_t number, uint64_t *value)
{
    if (number >= ARCH_REGISTER_COUNT)
        return false;
    if ((evaluation->callee->known >> number & 1) == 0) {
        evaluation->lacked_register = true;
        return false;
    }
    *value = evaluation->callee->value[number];
    return true;
}

static bool push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth == EVALUATE_STACK_DEPTH)
        return false;
    evaluation->stack[evaluation->depth++] = value;
    return true;
}

static bool pop(struct evaluation *evaluation, uint64_t *value)
{
    if (evaluation->depth == 0)
        return false;
    *value = evaluation->stack[--evaluation->depth];
    return true;
}

static bool run_binary(struct evaluation *evaluation, unsigned operation, uint64_t a, uint64_t b)
{
    switch (operation) {
    case OP_OVER:
        return push(evaluation, a) && push(evaluation, b) && push(evaluation, a);
    case OP_SWAP:
        return push(evaluation, b) && push(evaluation, a);
    case OP_AND:
        return push(evaluation, a & b);
    case OP_MINUS:
        return push(evaluation, a - b);
    case OP_MUL:
        return push(evaluation, a * b);
    case OP_OR:
        return push(evaluation, a | b);
    case OP_PLUS:
        return push(evaluation, a + b);
    case OP_SHL:
        return b < 64 && push(evaluation, a << b);
    case OP_SHR:
        return b < 64 && push(evaluation, a >> b);
    case OP_XOR:
        return push(evaluation, a ^ b);
    case OP_EQ:
    case OP_NE:
        return push(evaluation, (a == b) == (operation == OP_EQ));
    case OP_GE:
    case OP_LT:
        return push(evaluation, ((int64_t)a >= (int64_t)b) == (operation == OP_GE));
    case OP_GT:
    case OP_LE:
        return push(evaluation, ((int64_t)a > (int64_t)b) == (operation == OP_GT));
    default:
        return false;
    }
}

static bool run_operation(struct evaluation *evaluation, struct memory_cursor *code)
{
    unsigned operation = (unsigned)cursor_unsigned(code, 1);
    uint64_t top, below;
    if (operation >= OP_LIT0 && operation <= OP_LIT31)
        return push(evaluation, operation - OP_LIT0);
    if (operation >= OP_BREG0 && operation <= OP_BREG31)
        return read_register(evaluation, operation - OP_BREG0, &top) &&
               push(evaluation, top + cursor_leb(code, true));
    if (operation >= OP_CONST1U && operation <= OP_CONST8S) {
        size_t size = (size_t)1 << (operation - OP_CONST1U) / 2;
        return push(evaluation,
                    operation % 2 ? cursor_signed(code, size) : cursor_unsigned(code, size));
    }
    if (operation == OP_CONSTU || operation == OP_CONSTS)
        return push(evaluation, cursor_leb(code, operation == OP_CONSTS));

    if (!pop(evaluation, &top))
        return false;
    switch (operation) {
    case OP_DEREF:
        return memory_read(evaluation->memory, top, &top) && push(evaluation, top);
    case OP_DUP:
        evaluation->depth++;
        return push(evaluation, top);
    case OP_DROP:
        return true;
    case OP_PLUS_UCONST:
        return push(evaluation, top + cursor_leb(code, false));
    default:
        return pop(evaluation, &below) && run_binary(evaluation, operation, below, top);
    }
}

/* A register's expression starts with the CFA on its stack; the CFA's own starts empty. */
static bool run_expression(struct evaluation *evaluation, int32_t place, const uint64_t *cfa,
                           uint64_t *result)
{
    const uint8_t *length = &evaluation->frame->expressions[place];
    struct memory_cursor code = {.at = (uintptr_t)length + 1,
                                 .end = (uintptr_t)length + 1 + *length};
    evaluation->depth = 0;
    if (cfa != NULL)
        push(evaluation, *cfa);
    while (code.at < code.end)
        if (!run_operation(evaluation, &code))
            return false;
    return !code.failed && pop(evaluation, result);
}

static bool recover(struct evaluation *evaluation, int number, struct cfi_rule rule, uint64_t cfa)
{
    uint64_t *value = &evaluation->caller.value[number];
    uint64_t offset = (uint64_t)(int64_t)rule.value;
    switch (rule.kind) {
    case CFI_SAME:
        *value = number == ARCH_SP ? cfa : evaluation->callee->value[number];
        return number != ARCH_PC && (evaluation->callee->known >> number & 1);
    case CFI_AT_OFFSET:
        return memory_read(evaluation->memory, cfa + offset, value);
    case CFI_IS_OFFSET:
        *value = cfa + offset;
        return true;
    case CFI_IN_REGISTER:
        return read_register(evaluation, offset, value);
    case CFI_AT_EXPRESSION:
        return run_expression(evaluation, rule.value, &cfa, value) &&
               memory_read(evaluation->memory, *value, value);
    case CFI_IS_EXPRESSION:
        return run_expression(evaluation, rule.value, &cfa, value);
    default:
        return false;
    }
}

bool evaluate_frame(struct evaluation *evaluation)
{
    const struct cfi_row *row = &evaluation->frame->row;
    uint64_t cfa;
    evaluation->lacked_register = false;
    if (row->cfa.kind == CFI_IS_EXPRESSION) {
        if (!run_expression(evaluation, row->cfa.value, NULL, &cfa))
            return false;
    } else {
        if (!read_register(evaluation, row->cfa_register, &cfa))
            return false;
        cfa += (uint64_t)(int64_t)row->cfa.value;
    }

    uint64_t known = 0;
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        known |= (uint64_t)recover(evaluation, number, row->rules[number], cfa) << number;
    evaluation->caller.known = known;
    evaluation->caller.value[ARCH_PC] = arch_strip(evaluation->caller.value[ARCH_PC]);
    return (known >> ARCH_PC & 1) && (known >> ARCH_SP & 1);
}
