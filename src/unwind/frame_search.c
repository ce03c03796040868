/* Signal-safe. */
#include "unwind/frame_search.h"

#include <string.h>

enum {
    MOST_INSTRUCTIONS = 8000,
    FARTHEST_PROLOGUE = 2048,
    LARGEST_FRAME = 1 << 24,
    UNKNOWN_CALLEE = 1,
    WORD = sizeof(uint64_t),
};

static const struct stack_place nowhere = {0, BASE_UNKNOWN};

/* The code at `address`, with the bytes around it that arch/stack_effect.h reads; or NULL. */
static const uint8_t *fetch(struct frame_search *search, uintptr_t address)
{
    enum { LEAST = ARCH_CODE_BEFORE + ARCH_CODE_AFTER };
    uintptr_t start = address - ARCH_CODE_BEFORE;
    if (!span_holds(search->copied, start, LEAST)) {
        size_t size = sizeof search->window;
        while (size >= LEAST && !search->read_code(search->source, start, search->window, size))
            size /= 2;
        search->copied = (struct span){start, size >= LEAST ? start + size : start};
    }
    return span_holds(search->copied, start, LEAST)
               ? search->window + (address - search->copied.start)
               : NULL;
}

static struct stack_place moved(struct stack_place place, int64_t by)
{
    int64_t offset = place.offset + by;
    return offset > -LARGEST_FRAME && offset < LARGEST_FRAME
               ? (struct stack_place){(int32_t)offset, place.base}
               : nowhere;
}

static bool is_same_place(struct stack_place a, struct stack_place b)
{
    return a.base == b.base && a.offset == b.offset && a.base != BASE_UNKNOWN;
}

static struct code_path path_from(uintptr_t address)
{
    struct code_path path = {.at = address, .sp = {0, BASE_SP}};
    for (int i = 0; i < FOLLOWED_COUNT; i++)
        path.followed[i].slot = nowhere;
    return path;
}

static struct stack_place place_of_base(const struct code_path *path, enum arch_stack_base base)
{
    struct traced_value fp = path->followed[FOLLOWED_FP].now;
    if (base != BASE_FP)
        return base == BASE_SP ? path->sp : nowhere;
    if (fp.kind == TRACED_SAME)
        return (struct stack_place){0, BASE_FP};
    return fp.kind == TRACED_ADDRESS ? fp.place : nowhere;
}

static void apply(struct code_path *path, const struct arch_stack_effect *effect)
{
    struct stack_place base = place_of_base(path, effect->base);
    for (int i = 0; i < FOLLOWED_COUNT; i++) {
        struct stack_place slot = moved(base, effect->accesses[i].at);
        __typeof__(&path->followed[i]) followed = &path->followed[i];
        /* Only the first store saves it. A later one is of a variable, or an argument. */
        if (effect->accesses[i].kind == ACCESS_STORE && followed->slot.base == BASE_UNKNOWN) {
            followed->slot = slot;
            followed->stored = followed->now;
        } else if (effect->accesses[i].kind == ACCESS_LOAD) {
            followed->now = is_same_place(slot, followed->slot)
                                ? followed->stored
                                : (struct traced_value){TRACED_CONTENT, slot};
        }
    }
    if (effect->sets_fp)
        path->followed[FOLLOWED_FP].now =
            (struct traced_value){TRACED_ADDRESS, moved(base, effect->new_fp)};
    path->sp = moved(base, effect->new_sp);
    if (path->sp.base == BASE_SP && path->followed[FOLLOWED_FP].slot.base == BASE_SP &&
        path->followed[FOLLOWED_FP].slot.offset < path->sp.offset)
        path->followed[FOLLOWED_FP].slot = nowhere;
}

static int alignment_of(struct stack_place sp)
{
    return sp.offset % ARCH_CALL_ALIGNMENT != 0;
}

static void pass_call(struct code_path *path, int32_t distance)
{
    uintptr_t *callee = &path->callees[alignment_of(path->sp)];
    path->followed[FOLLOWED_RETURN].now.kind = TRACED_LOST;
    if (path->sp.base == BASE_SP)
        *callee = distance != 0 ? path->at + (uintptr_t)(intptr_t)distance : UNKNOWN_CALLEE;
}

static void put_off(struct frame_search *search, uintptr_t target)
{
    uint64_t bit = target * UINT64_C(0x9e3779b97f4a7c15) >> 52;
    if (search->seen[bit / 64] >> bit % 64 & 1 || search->pending_count == SEARCH_PENDING_PATHS)
        return;
    search->seen[bit / 64] |= UINT64_C(1) << bit % 64;
    search->pending[search->pending_count] = search->path;
    search->pending[search->pending_count++].at = target;
}

/* Whether a path that has returned says where the caller's registers are. */
static bool is_complete(const struct code_path *path)
{
    for (int i = 0; i < FOLLOWED_COUNT; i++) {
        struct traced_value value = path->followed[i].now;
        if (value.kind != TRACED_SAME &&
            (value.kind != TRACED_CONTENT || value.place.base != path->sp.base ||
             value.place.offset >= path->sp.offset))
            return false;
    }
    return path->sp.base != BASE_UNKNOWN && path->sp.offset >= 0;
}

/* A call with the stack out of line either never returns, so that the path has run on into other
 * code, or goes to a function that the compiler knew not to mind. This is its target, or 0. */
static uintptr_t doubtful_callee(const struct code_path *path)
{
    return path->sp.base == BASE_SP ? path->callees[!alignment_of(path->sp)] : 0;
}

/* Returns whether `search->path` has come to a return. Branches are left for later. */
static bool follow(struct frame_search *search, int *left)
{
    struct code_path *path = &search->path;
    for (const uint8_t *code; (*left)-- > 0 && (code = fetch(search, path->at)) != NULL;) {
        struct arch_stack_effect effect = arch_stack_effect(code);
        struct arch_instruction instruction = effect.instruction;
        apply(path, &effect);
        path->at += instruction.size;
        if (effect.returns)
            return true;
        if (instruction.flow == FLOW_CALL)
            pass_call(path, instruction.distance);
        else if (instruction.distance != 0)
            put_off(search, path->at + (uintptr_t)(intptr_t)instruction.distance);
        if (instruction.flow == FLOW_END || instruction.flow == FLOW_JUMP)
            break;
    }
    return false;
}

/* Leaves a sound path in `search->path`, or else any doubtful one in `search->doubtful`. */
static bool find_return(struct frame_search *search)
{
    memset(search->seen, 0, sizeof search->seen);
    search->pending_count = 0;
    for (int left = MOST_INSTRUCTIONS;; search->path = search->pending[--search->pending_count]) {
        if (follow(search, &left) && is_complete(&search->path)) {
            if (doubtful_callee(&search->path) == 0)
                return true;
            if (search->doubtful.at == 0)
                search->doubtful = search->path;
        }
        if (search->pending_count == 0)
            return false;
    }
}

static bool read_forward(struct frame_search *search, uintptr_t address, bool follows_call)
{
    const uint8_t *code = fetch(search, address);
    search->path = path_from(address);
    search->doubtful.at = 0;
    if (code != NULL && follows_call)
        pass_call(&search->path, arch_distance_called(code));
    if (find_return(search))
        return true;
    uintptr_t callee = search->doubtful.at != 0 ? doubtful_callee(&search->doubtful) : 0;
    search->path = path_from(callee);
    bool does_return = callee > UNKNOWN_CALLEE && find_return(search);
    search->path = search->doubtful;
    return does_return;
}

/* Reads the code before `address`. It leaves in `search->path` the latest run of instructions that
 * took from the stack, and in `*branch` the latest branch that leads to `address`, or 0. */
static bool read_before(struct frame_search *search, uintptr_t address, uintptr_t *branch)
{
    uintptr_t at = address - FARTHEST_PROLOGUE;
    while (at < address && fetch(search, at) == NULL)
        at += ARCH_CODE_AFTER;
    search->path = path_from(0);
    *branch = 0;
    uintptr_t passed = 0;
    bool is_in_run = false;
    for (const uint8_t *code; at < address && (code = fetch(search, at)) != NULL;) {
        struct arch_stack_effect effect = arch_stack_effect(code);
        struct arch_instruction instruction = effect.instruction;
        bool takes = effect.base == BASE_SP && effect.new_sp < 0;
        if (takes && !is_in_run)
            search->path = path_from(at);
        is_in_run = (is_in_run || takes) && effect.new_sp <= 0 &&
                    (instruction.flow == FLOW_ON || instruction.flow == FLOW_BRANCH);
        if (is_in_run)
            apply(&search->path, &effect);
        uintptr_t next = at + instruction.size;
        if (instruction.flow == FLOW_BRANCH &&
            next + (uintptr_t)(intptr_t)instruction.distance == address)
            *branch = at;
        if (instruction.flow == FLOW_BRANCH)
            passed = at;
        else if (instruction.flow != FLOW_ON || effect.base != BASE_SP || effect.new_sp != 0)
            passed = 0;
        at = next;
    }
    *branch = passed != 0 ? passed : *branch;
    return at == address;
}

/* Makes of a prologue the path that would undo it. */
static bool undo_prologue(struct code_path *path)
{
    bool call_pushes = !ARCH_HAS_LINK_REGISTER;
    int32_t depth = -path->sp.offset;
    if (call_pushes)
        path->followed[FOLLOWED_RETURN].slot = (struct stack_place){0, BASE_SP};
    for (int i = 0; i < FOLLOWED_COUNT; i++) {
        struct stack_place slot = path->followed[i].slot;
        path->followed[i].now = (struct traced_value){
            slot.base == BASE_SP ? TRACED_CONTENT : TRACED_SAME, moved(slot, depth)};
    }
    path->sp.offset = depth + (call_pushes ? WORD : 0);
    return path->followed[FOLLOWED_RETURN].now.kind == TRACED_CONTENT &&
           alignment_of(path->sp) == 0 && is_complete(path);
}

static void write_rules(const struct code_path *path, struct cfi_row *row)
{
    static const int numbers[FOLLOWED_COUNT] = {ARCH_FP, ARCH_PC};
    row->cfa = (struct cfi_rule){path->sp.offset, CFI_IS_OFFSET};
    row->cfa_register = path->sp.base == BASE_SP ? ARCH_SP : ARCH_FP;
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        row->rules[number] = (struct cfi_rule){0, CFI_UNDEFINED};
    row->rules[ARCH_SP].kind = row->rules[ARCH_FP].kind = CFI_SAME;
    row->rules[ARCH_PC] = (struct cfi_rule){ARCH_LR, CFI_IN_REGISTER};
    for (int i = 0; i < FOLLOWED_COUNT; i++)
        if (path->followed[i].now.kind == TRACED_CONTENT)
            row->rules[numbers[i]] = (struct cfi_rule){
                path->followed[i].now.place.offset - path->sp.offset, CFI_AT_OFFSET};
}

bool frame_search(struct frame_search *search, uintptr_t address, bool follows_call,
                  struct cfi_row *row)
{
    uintptr_t branch;
    search->copied = (struct span){0};
    /* A trap or a switch has no known way on, but a branch before it has the same frame. */
    bool is_found = read_forward(search, address, follows_call) ||
                    (read_before(search, address, &branch) &&
                     (follows_call ? undo_prologue(&search->path)
                                   : branch != 0 && read_forward(search, branch, false)));
    if (is_found)
        write_rules(&search->path, row);
    return is_found;
}
