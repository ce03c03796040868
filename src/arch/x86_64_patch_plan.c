#include "arch/patch_plan.h"

#include <capstone/capstone.h>
#include <string.h>

#include "arch/disassembly.h"

/* Registers, as instructions number them. */
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, REGISTER_COUNT = 16 };

static const uint8_t argument_registers[ARCH_PATCH_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8, R9};

enum { ENDBR_SIZE = 4, MAX_STEPS = 24 };

/* One of a function's first instructions. */
struct prologue_step {
    uint8_t at, size;
    bool is_repeatable; /* After the stack is put back, running it again does no harm. */
    bool ends_flow, is_call;
    int pushed;         /* A register, or -1. */
    int32_t stack_used; /* By a subtraction. */
    uint8_t opcode;     /* Of the long form of a branch, after any 0F; or 0. */
    uint8_t field;      /* Where it has a distance from the program counter; or 0. */
    uint64_t target;    /* Of either. */
};

struct prologue {
    struct prologue_step steps[MAX_STEPS];
    size_t count;
    uint32_t free_registers; /* Those whose first values nobody needs, or that were pushed. */
    bool has_frame_pointer;
};

/* Of a register's 64 or 32 bits; else -1. */
static int register_number(x86_reg name)
{
    static const x86_reg names[2][R8] = {{X86_REG_RAX, X86_REG_RCX, X86_REG_RDX, X86_REG_RBX,
                                          X86_REG_RSP, X86_REG_RBP, X86_REG_RSI, X86_REG_RDI},
                                         {X86_REG_EAX, X86_REG_ECX, X86_REG_EDX, X86_REG_EBX,
                                          X86_REG_ESP, X86_REG_EBP, X86_REG_ESI, X86_REG_EDI}};
    for (int number = 0; number < R8; number++) {
        if (name == names[0][number] || name == names[1][number])
            return number;
        if ((int)name == X86_REG_R8 + number || (int)name == X86_REG_R8D + number)
            return R8 + number;
    }
    return -1;
}

static bool writes_only_first_operand(unsigned id)
{
    return id == X86_INS_MOV || id == X86_INS_MOVABS || id == X86_INS_MOVZX ||
           id == X86_INS_MOVSXD || id == X86_INS_LEA || id == X86_INS_XOR || id == X86_INS_AND ||
           id == X86_INS_OR || id == X86_INS_ADD || id == X86_INS_SUB || id == X86_INS_SHR ||
           id == X86_INS_SHL;
}

static bool is_repeatable(struct prologue *prologue, struct prologue_step *step,
                          const cs_insn *instruction)
{
    const cs_x86_op *first = &instruction->detail->x86.operands[0], *second = first + 1;
    unsigned id = instruction->id;
    if (id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_NOP)
        return true;
    if (id == X86_INS_SETO) /* These two are how calloc finds an overflow. */
        return first->type == X86_OP_REG && first->reg == X86_REG_AL;
    if (id == X86_INS_MUL)
        return prologue->free_registers & 1 << RDX;
    if (id != X86_INS_PUSH && !writes_only_first_operand(id))
        return false;
    if (first->type == X86_OP_MEM) /* Only unoptimized code stores so early, in its own frame. */
        return id == X86_INS_MOV && first->mem.index == X86_REG_INVALID &&
               first->mem.segment == X86_REG_INVALID && first->mem.base == X86_REG_RBP &&
               prologue->has_frame_pointer && first->mem.disp < 0;
    int number = first->type == X86_OP_REG ? register_number(first->reg) : -1;
    if (number < 0 || (number == RSP && id != X86_INS_SUB))
        return false;
    if (id == X86_INS_PUSH) {
        step->pushed = number;
        prologue->free_registers |= 1U << number;
        return true;
    }
    if (number == RSP) {
        step->stack_used = second->type == X86_OP_IMM ? (int32_t)second->imm : 0;
        return step->stack_used > 0;
    }
    if (number == RBP)
        prologue->has_frame_pointer =
            id == X86_INS_MOV && second->type == X86_OP_REG && second->reg == X86_REG_RSP;
    return prologue->free_registers & 1U << number;
}

static bool is_in_group(const cs_insn *instruction, uint8_t group)
{
    return memchr(instruction->detail->groups, group, instruction->detail->groups_count) != NULL;
}

static bool is_movable(struct prologue_step *step, const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    struct arch_instruction plain = arch_decode(instruction->bytes, instruction->size);
    step->ends_flow = plain.flow == FLOW_END || plain.flow > FLOW_BRANCH;
    step->is_call = is_in_group(instruction, CS_GRP_CALL);
    if (plain.size != instruction->size || is_in_group(instruction, CS_GRP_INT) ||
        (step->is_call && instruction->bytes[0] != 0xe8))
        return false;
    if (plain.flow >= FLOW_BRANCH && x86->operands[0].type == X86_OP_IMM) {
        uint8_t opcode = x86->opcode[x86->opcode[0] == 0x0f];
        step->target = (uint64_t)x86->operands[0].imm;
        step->opcode = step->ends_flow ? 0xe9 : 0x80 | (opcode & 0xf);
        return step->ends_flow || (opcode & 0xf0) != 0xe0; /* loop has no long form. */
    }
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
         operand++) {
        if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RIP)
            continue;
        int32_t distance = (int32_t)operand->mem.disp;
        step->field = x86->encoding.disp_offset;
        step->target = instruction->address + instruction->size + (uint64_t)operand->mem.disp;
        return step->field != 0 && step->field + sizeof distance <= instruction->size &&
               memcmp(instruction->bytes + step->field, &distance, sizeof distance) == 0;
    }
    return true;
}

static size_t landing_size(struct arch_code function)
{
    bool has_landing =
        function.size > ENDBR_SIZE && memcmp(function.bytes, "\xf3\x0f\x1e\xfa", ENDBR_SIZE) == 0;
    return has_landing ? ENDBR_SIZE : 0;
}

/* A bit for each of the function's first bytes that it branches to itself. */
static uint64_t own_targets(struct arch_code function)
{
    uint64_t targets = 0;
    for (size_t at = 0; at < function.size;) {
        struct arch_instruction instruction = arch_decode(function.bytes + at, function.size - at);
        at += instruction.size;
        uint64_t target = at + (uint64_t)(int64_t)instruction.distance;
        if (instruction.distance != 0 && target < ARCH_PATCH_REACH)
            targets |= UINT64_C(1) << target;
    }
    return targets;
}

/* The instructions that can be moved, and are reached only from the function's start. */
static void read_prologue(const struct arch_patch_request *request, struct prologue *prologue)
{
    struct arch_code function = request->function;
    uint64_t entered = (request->entered | own_targets(function)) & ~UINT64_C(1);
    size_t limit = entered != 0 ? (size_t)__builtin_ctzll(entered) : ARCH_PATCH_REACH;
    limit = limit < function.size ? limit : function.size;
    *prologue = (struct prologue){.free_registers = 1 << RAX | 1 << R10 | 1 << R11};
    for (int i = request->arity; i < ARCH_PATCH_ARGUMENTS; i++)
        prologue->free_registers |= 1U << argument_registers[i];

    for (size_t at = landing_size(function); at < limit && prologue->count < MAX_STEPS;) {
        const cs_insn *instruction = request->decode(
            request->context,
            (struct arch_code){function.bytes + at, function.address + at, limit - at});
        struct prologue_step step = {.at = (uint8_t)at, .pushed = -1};
        if (instruction == NULL || !is_movable(&step, instruction))
            return;
        step.size = (uint8_t)instruction->size;
        step.is_repeatable = is_repeatable(prologue, &step, instruction);
        prologue->steps[prologue->count++] = step;
        if (step.ends_flow)
            return;
        at += step.size;
    }
}

struct emitter {
    struct arch_patch *patch;
    uint8_t origin;
    bool is_full;
};

static void emit(struct emitter *out, const void *bytes, size_t size)
{
    struct arch_patch *patch = out->patch;
    out->is_full |= patch->code_size + size > ARCH_TRAMPOLINE_SIZE;
    if (out->is_full)
        return;
    memcpy(patch->code + patch->code_size, bytes, size);
    memset(patch->origin + patch->code_size, out->origin, size);
    patch->code_size += size;
}

#define EMIT(out, ...) emit(out, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* For a field that starts `back` bytes before the end of the instruction just emitted. */
static void add_link(struct emitter *out, enum arch_link_kind kind, size_t back, uint64_t target)
{
    struct arch_patch *patch = out->patch;
    out->is_full |= patch->link_count == ARCH_TRAMPOLINE_LINKS;
    if (!out->is_full)
        patch->links[patch->link_count++] =
            (struct arch_link){target, kind, (uint8_t)(patch->code_size - back), patch->code_size};
}

static void emit_branch(struct emitter *out, uint8_t opcode, uint64_t target)
{
    if (opcode != 0xe9)
        EMIT(out, 0x0f);
    EMIT(out, opcode, 0, 0, 0, 0);
    add_link(out, LINK_OBJECT, sizeof(int32_t), target);
}

/* movabs $value, %reg */
static void emit_address(struct emitter *out, int reg, enum arch_link_kind kind)
{
    EMIT(out, 0x48 | reg >> 3, 0xb8 | (reg & 7), 0, 0, 0, 0, 0, 0, 0, 0);
    add_link(out, kind, sizeof(uint64_t), 0);
}

/* mov %reg, %rax */
static void emit_copy(struct emitter *out, int reg)
{
    EMIT(out, 0x48 | reg >> 3 << 2, 0x89, 0xc0 | (reg & 7) << 3);
}

/* sub or add %reg, %fs:countdown */
static void emit_count(struct emitter *out, uint8_t opcode, int reg)
{
    EMIT(out, 0x64, 0x48 | reg >> 3 << 2, opcode, 0x04 | (reg & 7) << 3, 0x25, 0, 0, 0, 0);
    add_link(out, LINK_COUNTDOWN, sizeof(int32_t), 0);
}

/* Makes the short branch that ends at `from` lead here. */
static void land(struct emitter *out, size_t from)
{
    size_t distance = out->patch->code_size - from;
    out->is_full |= distance > INT8_MAX;
    if (!out->is_full)
        out->patch->code[from - 1] = (uint8_t)distance;
}

static void emit_undo(struct emitter *out, const struct prologue_step *steps, size_t count)
{
    while (count-- > 0) {
        const struct prologue_step *step = &steps[count];
        out->origin = step->at + step->size;
        if (step->pushed >= R8)
            EMIT(out, 0x41);
        if (step->pushed >= 0)
            EMIT(out, 0x58 | (step->pushed & 7)); /* pop */
        if (step->stack_used > 0) {
            EMIT(out, 0x48, 0x81, 0xc4); /* add $used, %rsp */
            emit(out, &step->stack_used, sizeof step->stack_used);
        }
    }
    out->origin = 0;
}

static void emit_original(struct emitter *out, struct arch_code function,
                          const struct prologue_step *steps, size_t count)
{
    out->patch->original = out->patch->code_size;
    for (const struct prologue_step *step = steps; step < steps + count; step++) {
        out->origin = step->at;
        /* Its return address must be in the function, for exceptions. */
        if (step->is_call) {
            EMIT(out, 0x4c, 0x8d, 0x1d, 0, 0, 0, 0); /* lea next(%rip), %r11 */
            add_link(out, LINK_OBJECT, sizeof(int32_t), function.address + step->at + step->size);
            EMIT(out, 0x41, 0x53); /* push %r11 */
            out->patch->fakes_call = true;
        }
        if (step->opcode != 0)
            emit_branch(out, step->opcode, step->target);
        else
            emit(out, function.bytes + step->at, step->size);
        if (step->field != 0)
            add_link(out, LINK_OBJECT, step->size - step->field, step->target);
    }
    out->origin = out->patch->prologue_size;
    if (!steps[count - 1].ends_flow)
        emit_branch(out, 0xe9, function.address + out->patch->prologue_size);
    out->origin = 0;
}

static void emit_gate(struct emitter *out)
{
    emit_address(out, R11, LINK_ENTRY);
    emit_address(out, RAX, LINK_GATE);
    EMIT(out, 0xff, 0xe0); /* jmp *%rax */
}

static void emit_filter(struct emitter *out, const struct arch_patch_request *request)
{
    emit_copy(out, argument_registers[request->block]);
    EMIT(out, 0xc1, 0xe8, request->filter_shift, 0x25); /* shr $shift, %eax; and $mask, %eax */
    emit(out, &request->filter_mask, sizeof request->filter_mask);
    emit_address(out, R11, LINK_FILTER);
    EMIT(out, 0x41, 0x80, 0x3c, 0x03, 0, 0x75, 0); /* cmpb $0, (%r11,%rax); jne */
}

/* Returns the register that holds the size. */
static int emit_countdown(struct emitter *out, const struct arch_patch_request *request)
{
    int size = argument_registers[request->size];
    if (request->count >= 0) {
        int factor = argument_registers[request->count];
        emit_copy(out, size);
        EMIT(out, 0x48 | factor >> 3, 0x0f, 0xaf, 0xc0 | (factor & 7)); /* imul %factor, %rax */
        size = RAX;
    }
    emit_count(out, 0x29, size);
    EMIT(out, 0x76, 0); /* jbe */
    return size;
}

/* The jump replaces the steps from `first` up to `end`. */
static bool build(const struct arch_patch_request *request, const struct prologue_step *steps,
                  size_t first, size_t end, struct arch_patch *patch)
{
    *patch = (struct arch_patch){.function = request->function.address,
                                 .site = steps[first].at,
                                 .prologue_size = steps[end - 1].at + steps[end - 1].size};
    memcpy(patch->prologue, request->function.bytes, patch->prologue_size);
    struct emitter out = {.patch = patch};
    emit_undo(&out, steps, first);
    if (request->block < 0 && request->size < 0) {
        emit_gate(&out);
        emit_original(&out, request->function, steps, end);
        return !out.is_full;
    }

    if (request->block >= 0)
        emit_filter(&out, request);
    size_t after_filter = patch->code_size;
    int size = request->size >= 0 ? emit_countdown(&out, request) : -1;
    size_t after_countdown = patch->code_size;
    emit_original(&out, request->function, steps, end);
    if (size >= 0) {
        land(&out, after_countdown);
        emit_count(&out, 0x01, size);
    }
    if (request->block >= 0)
        land(&out, after_filter);
    emit_gate(&out);
    return !out.is_full;
}

static bool plan_at_one(const struct arch_patch_request *request, const struct prologue *prologue,
                        size_t jump_size, bool is_last_resort, struct arch_patch *patch)
{
    const struct prologue_step *steps = prologue->steps;
    for (size_t i = 0; i < prologue->count && (i == 0 || steps[i - 1].is_repeatable); i++) {
        uint64_t site = request->function.address + steps[i].at, after = site + jump_size;
        if (steps[i].size < jump_size || (steps[i].is_call && !is_last_resort) ||
            !arch_is_one_store(site, is_last_resort ? ARCH_SHORT_JUMP_SIZE : jump_size) ||
            !build(request, steps, i, i + 1, patch))
            continue;
        if (jump_size == ARCH_JUMP_SIZE)
            return true;
        patch->relay = request->take_padding(request->context, after + INT8_MIN, after + INT8_MAX,
                                             patch->padding);
        if (patch->relay != 0)
            return true;
    }
    return false;
}

bool arch_plan_patch(const struct arch_patch_request *request, struct arch_patch *patch)
{
    struct prologue prologue;
    read_prologue(request, &prologue);
    for (size_t i = 0, size = 0; !request->others_run && i < prologue.count; i++)
        if ((size += prologue.steps[i].size) >= ARCH_JUMP_SIZE && !prologue.steps[i].is_call)
            return build(request, prologue.steps, 0, i + 1, patch);
    return plan_at_one(request, &prologue, ARCH_JUMP_SIZE, false, patch) ||
           plan_at_one(request, &prologue, ARCH_SHORT_JUMP_SIZE, false, patch) ||
           plan_at_one(request, &prologue, ARCH_JUMP_SIZE, true, patch);
}

uint64_t arch_thunk_target(struct arch_code function)
{
    for (size_t at = landing_size(function); at < function.size;) {
        const uint8_t *bytes = function.bytes + at;
        struct arch_instruction instruction = arch_decode(bytes, function.size - at);
        at += instruction.size;
        if (instruction.flow == FLOW_JUMP && instruction.distance != 0)
            return function.address + at + (uint64_t)(int64_t)instruction.distance;
        uint8_t opcode = bytes[instruction.size > 1 && (bytes[0] & 0xf0) == 0x40];
        /* mov between registers or from memory, xor, and mov of a constant */
        if (opcode != 0x89 && opcode != 0x8b && opcode != 0x31 && (opcode & 0xf8) != 0xb8)
            break;
    }
    return 0;
}

void arch_find_branches(struct arch_code code, uint64_t low, uint64_t high,
                        void (*found)(void *context, uint64_t from, uint64_t to), void *context)
{
    for (size_t end = ARCH_JUMP_SIZE; end <= code.size; end++) {
        int32_t distance;
        memcpy(&distance, code.bytes + end - sizeof distance, sizeof distance);
        uint64_t to = code.address + end + (uint64_t)(int64_t)distance;
        if (to - low > high - low)
            continue;
        size_t at = end - ARCH_JUMP_SIZE;
        if ((code.bytes[at] & 0xfe) == 0xe8)
            found(context, code.address + at, to);
        else if ((code.bytes[at] & 0xf0) == 0x80 && at > 0 && code.bytes[at - 1] == 0x0f)
            found(context, code.address + at - 1, to);
    }
}
