/* Divides the threads' stacks and registers among their frames, and erases what is dead. */
#include <string.h>
#include <sys/param.h>

#include "arch/pointers.h"
#include "base/text.h"
#include "inspect/leaks/descriptors.h"
#include "inspect/leaks/search.h"
#include "unwind/cfi.h"
#include "wire/own_memory.h"

enum { WORD = sizeof(uint64_t) };

struct stack_frame {
    const struct remote_module *module; /* Or NULL. */
    uint64_t pc;
    struct span range;
    bool has_no_caller; /* By its own rules. */
    /* What it keeps in the registers that a callee must preserve, and where it has saved those of
     * its callers. */
    uint64_t values[ARCH_REGISTER_COUNT], saved_at[ARCH_REGISTER_COUNT];
};

struct thread_walk {
    struct leak_search *search;
    const struct paused_thread *thread;
    VEC(struct stack_frame) frames; /* Leaf first. */
    bool is_whole;                  /* They lead to the start of the thread. */
};

static bool is_libc(const struct remote_module *module)
{
    return module != NULL && text_starts_with_any(basename(module->symbols->path),
                                                  (const char *const[]){"libc.so", "libc-2.",
                                                                        "libpthread", "ld-", NULL});
}

static bool is_agent(const struct remote_module *module)
{
    return module != NULL && strstr(module->symbols->path, "libsonde.so") != NULL;
}

static bool find_module(void *question, uint64_t address, struct remote_module *module)
{
    const struct remote_module *found = leak_find_module(question, address);
    if (found != NULL)
        *module = *found;
    return found != NULL;
}

static uint64_t address_of_frame(const struct leak_question *question, uint64_t frame)
{
    VEC_EACH (module, &question->modules)
        if (module->id == WIRE_FRAME_OBJECT(frame))
            return WIRE_FRAME_ADDRESS(frame) + module->bias;
    return WIRE_FRAME_ADDRESS(frame);
}

/* Where a frame ends, by where it has the address that it returns to. `rule` is for that address.
 * Returns 0 if it is not found. */
static uint64_t find_end(const struct snapshot_run *stack, uint64_t start, uint64_t expected,
                         struct cfi_rule rule, uint64_t return_address)
{
    if (rule.kind == CFI_IN_REGISTER && expected >= start && expected <= stack->end)
        return expected;
    bool is_inside = ARCH_HAS_LINK_REGISTER && rule.kind == CFI_AT_OFFSET && rule.value < 0;
    uint64_t depth = is_inside ? -(uint64_t)rule.value : WORD;
    if (expected >= start + depth && expected <= stack->end && (expected | depth) % WORD == 0 &&
        arch_strip(stack->words[(expected - depth - stack->start) / WORD]) == return_address)
        return expected;
    for (uint64_t at = start; at + depth <= stack->end; at += WORD)
        if (arch_strip(stack->words[(at - stack->start) / WORD]) - (return_address - 1) <= 1)
            return at + (depth & -(uint64_t)WORD);
    return 0;
}

/* A function that saves a register uses it, so what the register held below is that function's. */
static void divide(struct thread_walk *walk, const struct snapshot_run *stack,
                   const struct remote_stack *found)
{
    const struct leak_question *question = walk->search->question;
    struct registers registers = walk->thread->registers;
    struct cfi_frame rules;
    uint64_t start = stack->start;
    for (size_t i = 0; i < found->count; i++) {
        struct stack_frame frame = {.pc = address_of_frame(question, found->frames[i])};
        frame.module = leak_find_module(question, frame.pc);
        bool has_rules =
            frame.module != NULL &&
            symbol_find_rules(frame.module->symbols, frame.pc - frame.module->bias, &rules);
        uint64_t base =
            has_rules && rules.row.cfa_register == ARCH_FP ? registers.value[ARCH_FP] : start;
        uint64_t end = i + 1 == found->count
                           ? start
                           : find_end(stack, start, has_rules ? base + rules.row.cfa.value : 0,
                                      has_rules ? rules.row.rules[ARCH_PC] : (struct cfi_rule){0},
                                      address_of_frame(question, found->frames[i + 1]) + 1);
        if (end == 0) {
            walk->is_whole = false;
            break;
        }
        for (int r = 0; has_rules && r < ARCH_REGISTER_COUNT; r++) {
            if (!(ARCH_CALLEE_SAVED >> r & 1) || rules.row.rules[r].kind != CFI_AT_OFFSET)
                continue;
            frame.values[r] = registers.value[r];
            frame.saved_at[r] = end + rules.row.rules[r].value;
            registers.value[r] = snapshot_word(walk->search->snapshot, frame.saved_at[r]);
        }
        frame.has_no_caller = has_rules && rules.row.rules[ARCH_PC].kind == CFI_UNDEFINED;
        frame.range = (struct span){start, end};
        VEC_PUSH(&walk->frames, frame);
        start = end;
    }
}

static const char *function_of(const struct stack_frame *frame)
{
    if (frame->module == NULL)
        return "[unknown]";
    struct symbol_chain chain =
        symbol_lookup(frame->module->symbols, frame->pc - frame->module->bias);
    return chain.frames[chain.count - 1].name;
}

/* A fiber's stack may lie inside a frame of the thread's own, and then live frames are below the
 * stack pointer. So the last two frames must be those with which glibc starts a thread. */
static bool ends_at_thread_start(const struct thread_walk *walk)
{
    const struct stack_frame *last = &walk->frames.items[walk->frames.count - 1];
    return last->has_no_caller && (text_starts_with(function_of(last - 1), "__libc_start_main") ||
                                   (is_libc(last->module) && is_libc(last[-1].module)));
}

static void unwind(struct thread_walk *walk)
{
    struct snapshot *snapshot = walk->search->snapshot;
    struct stack_copy copy = {.registers = walk->thread->registers};
    uint64_t sp = copy.registers.value[ARCH_SP];
    struct snapshot_run stack = {.end = sp};
    if (!snapshot_next_part(snapshot, ALL_ADDRESSES.end, &stack) || stack.start != sp)
        return;
    copy.bytes = (const uint8_t *)stack.words;
    copy.size = stack.end - stack.start;
    struct remote_stack found;
    remote_unwind(&(struct remote_thread){.tid = snapshot->tid,
                                          .copy = &copy,
                                          .is_exact = true,
                                          .find_module = find_module,
                                          .context = walk->search->question},
                  &found);
    walk->is_whole = !found.is_truncated && found.count >= 2;
    divide(walk, &stack, &found);
    walk->is_whole = walk->is_whole && ends_at_thread_start(walk);
}

static struct span own_stack(const struct thread_walk *walk)
{
    const struct snapshot *snapshot = walk->search->snapshot;
    uint64_t sp = walk->thread->registers.value[ARCH_SP];
    const struct proc_mapping *mapping = proc_map_find(&snapshot->map, sp);
    struct span stack = mapping != NULL && strcmp(mapping->path, "[stack]") == 0
                            ? (struct span){mapping->start, mapping->end}
                            : thread_stack(snapshot, walk->thread->thread_pointer);
    return span_holds(stack, sp, 1) ? stack : (struct span){0};
}

/* The frames of exit() lie where those of main were, and keep what main left wherever they write
 * nothing. They hold no block themselves, but for their callers' registers. */
static void erase_exit_frames(struct thread_walk *walk)
{
    size_t count = 0;
    for (size_t i = 0; i < walk->frames.count && is_libc(walk->frames.items[i].module); i++)
        count = strcmp(function_of(&walk->frames.items[i]), "exit") == 0 ||
                        strcmp(function_of(&walk->frames.items[i]), "__GI_exit") == 0
                    ? i + 1
                    : count;
    struct snapshot *snapshot = walk->search->snapshot;
    for (size_t i = 0; i < count; i++) {
        struct stack_frame *frame = &walk->frames.items[i];
        uint64_t saved[ARCH_REGISTER_COUNT];
        for (int r = 0; r < ARCH_REGISTER_COUNT; r++)
            saved[r] = snapshot_word(snapshot, frame->saved_at[r]);
        snapshot_erase(snapshot, frame->range);
        for (int r = 0; r < ARCH_REGISTER_COUNT; r++)
            if (saved[r] != 0)
                *snapshot_view(snapshot, frame->saved_at[r], WORD) = saved[r];
    }
}

static void add_root(struct thread_walk *walk, uint32_t owner, struct span range, uint64_t value)
{
    if (range.start < range.end || value != 0)
        VEC_PUSH(&walk->search->thread_roots,
                 {range, value, owner, paused_thread_is_busy(walk->thread)});
}

/* Outer frames go first: they own what they pass down. What libc holds is its caller's. */
static void add_roots(struct thread_walk *walk, struct span stack)
{
    const struct paused_thread *thread = walk->thread;
    struct owner_tree *owners = walk->search->owners;
    uint64_t sp = thread->registers.value[ARCH_SP];
    struct span storage = thread_storage(walk->search->snapshot, thread->thread_pointer);
    add_root(walk, owners_root(owners, OWNER_THREAD_LOCAL, "[thread-local]", thread->name), storage,
             thread->thread_pointer);

    uint32_t unknown = owners_root(owners, OWNER_FRAME, "[unknown]", thread->name), owner = unknown;
    bool is_in_program = false;
    for (size_t i = walk->frames.count; i-- > 0;) {
        const struct stack_frame *frame = &walk->frames.items[i];
        if (!is_libc(frame->module) || !is_in_program)
            owner = owners_root(owners, OWNER_FRAME, function_of(frame), thread->name);
        is_in_program |= !is_libc(frame->module);
        for (int r = 0; r < ARCH_REGISTER_COUNT; r++)
            add_root(walk, owner, (struct span){0}, frame->values[r]);
        add_root(walk, owner, frame->range, 0);
    }
    add_root(walk, owner, (struct span){sp - MIN(sp, ARCH_RED_ZONE), sp}, 0);
    for (int r = 0; r < ARCH_REGISTER_COUNT; r++)
        add_root(walk, owner, (struct span){0}, thread->registers.value[r]);
    /* No caller of libc expects the vector registers to be preserved. */
    const struct remote_module *code =
        leak_find_module(walk->search->question, thread->registers.value[ARCH_PC]);
    if (paused_thread_is_busy(thread) || !(is_libc(code) || is_agent(code)))
        VEC_EACH (word, &thread->vector_words)
            add_root(walk, owner, (struct span){0}, *word);
    uint64_t known =
        walk->frames.count > 0 ? walk->frames.items[walk->frames.count - 1].range.end : sp;
    add_root(walk, unknown, (struct span){known, stack.end}, 0);
}

static void add_thread(struct leak_search *search, const struct paused_thread *thread)
{
    struct thread_walk walk = {.search = search, .thread = thread};
    unwind(&walk);
    struct span stack = own_stack(&walk);
    uint64_t sp = thread->registers.value[ARCH_SP];
    bool is_exiting = thread->tid == search->question->exiting_tid;
    if (walk.is_whole && stack.end != 0)
        snapshot_erase(search->snapshot,
                       (struct span){stack.start, sp - MIN(sp, is_exiting ? 0 : ARCH_RED_ZONE)});
    if (is_exiting)
        erase_exit_frames(&walk);
    add_roots(&walk, stack);
    VEC_FREE(&walk.frames);
}

/* The lowest stack pointer in the range, or its end. */
static uint64_t lowest_sp(const struct snapshot *snapshot, struct span range)
{
    VEC_EACH (thread, &snapshot->threads)
        if (span_holds(range, thread->registers.value[ARCH_SP], 1))
            range.end = thread->registers.value[ARCH_SP];
    return range.end;
}

/* glibc keeps the stacks of threads that have ended, to use them again. A thread that is being
 * created has no id either, but nothing on its stack yet. */
static void erase_ended_threads(struct leak_search *search)
{
    struct snapshot *snapshot = search->snapshot;
    UNCOVERED_EACH(part, &search->blocks, snapshot, ALL_ADDRESSES)
    {
        for (uint64_t at = roundup(part.start, ARCH_DESCRIPTOR_ALIGNMENT);
             at + DESCRIPTOR_SIZE / 2 <= part.end; at += ARCH_DESCRIPTOR_ALIGNMENT) {
            const uint64_t *words = &part.words[(at - part.start) / WORD];
            if (!arch_is_descriptor(words, at) || (int32_t)words[ARCH_GLIBC_THREAD_ID / WORD] > 0)
                continue;
            struct span storage, stack = ended_thread_stack(snapshot, at, &storage);
            if (stack.end != 0 && lowest_sp(snapshot, stack) == stack.end &&
                snapshot_is_mapped(snapshot, stack) && !block_list_covers(&search->blocks, stack)) {
                snapshot_erase(snapshot, stack);
                snapshot_erase(snapshot, storage);
            }
        }
    }
}

/* The agent's tables hold the address of every sample, and its stacks old registers. What follows
 * the mark of a thread's area has the argument of a thread that is starting. */
static void erase_agent(struct leak_search *search)
{
    enum { KEPT_AT_MARK = 64 };
    struct snapshot *snapshot = search->snapshot;
    VEC_EACH (module, &search->question->modules)
        if (is_agent(module))
            snapshot_erase(snapshot, module->range);
    UNCOVERED_EACH(part, &search->blocks, snapshot, ALL_ADDRESSES)
    {
        for (uint64_t at = roundup(part.start, ARCH_SMALLEST_PAGE); at + KEPT_AT_MARK <= part.end;
             at += ARCH_SMALLEST_PAGE) {
            struct wire_own_mark mark;
            memcpy(&mark, &part.words[(at - part.start) / WORD], sizeof mark);
            struct span area = {mark.start, mark.end}, below = {mark.start, at};
            if (mark.magic != WIRE_OWN_MAGIC || !span_holds(area, at, KEPT_AT_MARK))
                continue;
            uint64_t sp = lowest_sp(snapshot, below);
            snapshot_erase(snapshot, (struct span){area.start, sp < at ? sp - ARCH_RED_ZONE : at});
            /* The area's end may be the start of a block. */
            snapshot_erase(snapshot, (struct span){at, at + sizeof mark});
            snapshot_erase(snapshot, (struct span){at + KEPT_AT_MARK, area.end});
            if (sp < at)
                VEC_PUSH(&search->thread_roots,
                         {{sp, at},
                          .owner = owners_root(search->owners, OWNER_FRAME, "[unknown]", ""),
                          .may_hold_chunks = true});
        }
    }
}

void stack_roots_find(struct leak_search *search)
{
    bool are_all_known = true;
    VEC_EACH (thread, &search->snapshot->threads) {
        are_all_known &= thread->outcome == PAUSE_STOPPED;
        if (thread->outcome == PAUSE_STOPPED)
            add_thread(search, thread);
    }
    if (are_all_known)
        erase_ended_threads(search);
    erase_agent(search);
}
