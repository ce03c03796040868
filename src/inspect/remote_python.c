#include "inspect/remote_python.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/proc.h"

enum { BLOCK_SIZE = 1024, MOST_BLOCKS = 8192, MOST_MODULES = 1 << 16 };

/* Where linkers put a program that is not position-independent. */
enum { GNU_START = 0x400000, LLVM_START = 0x200000 };

static const uint8_t *find_block(struct remote_python *python, uintptr_t start)
{
    uint8_t *block = map_pointer(&python->blocks, start);
    if (block != NULL || python->is_frozen || python->blocks.count >= MOST_BLOCKS)
        return block;
    block = xmalloc(BLOCK_SIZE);
    if (proc_read_memory(python->tid, start, block, BLOCK_SIZE))
        return map_insert(&python->blocks, start)->pointer = block;
    free(block);
    return NULL;
}

static bool read_blocks(void *source, uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t skipped = (address + done) % BLOCK_SIZE;
        const uint8_t *block =
            address + done >= BLOCK_SIZE ? find_block(source, address + done - skipped) : NULL;
        if (block == NULL)
            return false;
        part = size - done < BLOCK_SIZE - skipped ? size - done : BLOCK_SIZE - skipped;
        memcpy((uint8_t *)out + done, block + skipped, part);
    }
    return true;
}

static bool read_directly(void *source, uintptr_t address, void *out, size_t size)
{
    return proc_read_memory(*(const pid_t *)source, address, out, size);
}

static void drop_blocks(struct remote_python *python)
{
    MAP_EACH (entry, &python->blocks)
        free(entry->pointer);
    map_free(&python->blocks);
    python->is_frozen = false;
}

void remote_python_look_at(struct remote_python *python, pid_t tid,
                           const struct remote_module *module)
{
    if (python->looked_at.count >= MOST_MODULES ||
        map_insert(&python->looked_at, hash_mix(hash_mix(0, module->id), module->bias))->value++)
        return;
    struct python_reader reader = {read_directly, &tid};
    const uintptr_t headers[] = {module->bias, module->range.start, GNU_START, LLVM_START};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        struct python_exports exports;
        if (!python_exports_open(&exports, &reader, headers[i]) || exports.bias != module->bias ||
            !span_holds(exports.extent, module->text.start, 1))
            continue;
        enum python_support support = python_identify(&python->interpreter, &exports);
        if (support != PYTHON_ABSENT) {
            python->support = support;
            python->frame_base = WIRE_FRAME(module->id, 0) - module->bias;
        }
        return;
    }
}

struct thread_search {
    struct remote_python *python;
    struct python_stack *stack;
    pid_t own_tid;
    enum python_outcome outcome;
};

/* The thread id in the descriptor that a pthread_t points to, or 0. */
static pid_t tid_of(const struct python_reader *reader, uintptr_t handle)
{
    bool is_glibc = python_read_word(reader, handle + ARCH_GLIBC_THREAD_SELF) == handle;
    pid_t tid;
    return python_read(reader, handle + (is_glibc ? ARCH_GLIBC_THREAD_ID : ARCH_MUSL_THREAD_ID),
                       &tid, sizeof tid)
               ? tid
               : 0;
}

static bool try_state(struct thread_search *search, uintptr_t state, uintptr_t handle)
{
    enum python_outcome outcome = python_merge(search->stack, state, handle);
    if (outcome != PYTHON_NO_FRAMES)
        search->outcome = outcome;
    return outcome == PYTHON_MERGED;
}

/* Notes the others' states on the way, so that a dump of many threads takes one pass. */
static bool visit_state(void *context, uintptr_t state, uintptr_t handle)
{
    struct thread_search *search = context;
    pid_t tid = tid_of(search->stack->frames.reader, handle);
    bool is_merged = search->outcome == PYTHON_MERGED;
    if (tid > 0 && (tid != search->own_tid || (!is_merged && try_state(search, state, handle))))
        map_insert(&search->python->states, tid)->value = state;
    return false;
}

static enum python_outcome find_and_merge(struct remote_python *python, pid_t own_tid,
                                          struct python_stack *stack, bool may_search)
{
    struct python_reader reader = {read_blocks, python};
    stack->frames = (struct python_frame_reader){&python->interpreter, &reader, .careful = &reader};
    stack->frame_base = python->frame_base;
    struct thread_search search = {python, stack, own_tid, PYTHON_NO_FRAMES};
    uintptr_t state = map_value(&python->states, own_tid);
    uintptr_t handle =
        state != 0 ? python_read_word(&reader, state + python->interpreter.layout->thread_id) : 0;
    if (handle != 0 && tid_of(&reader, handle) == own_tid && try_state(&search, state, handle))
        return PYTHON_MERGED;
    if (may_search) {
        map_free(&python->states);
        python_visit_threads(&python->interpreter, &reader, visit_state, &search);
    }
    return search.outcome;
}

static uint64_t ignore_frame(void *context, const struct python_frame *frame)
{
    (void)context;
    (void)frame;
    return 1;
}

void remote_python_copy(struct remote_python *python, pid_t tid, pid_t own_tid)
{
    static const struct unwind nothing = {.is_truncated = true};
    drop_blocks(python);
    if (python->support != PYTHON_SUPPORTED)
        return;
    python->tid = tid;
    struct python_stack stack = {.native = &nothing, .add_frame = ignore_frame};
    find_and_merge(python, own_tid, &stack, true);
    python->is_frozen = true;
}

void remote_python_merge(struct remote_python *python, const struct remote_thread *thread,
                         const struct unwind *native, struct remote_stack *stack)
{
    if (python->support != PYTHON_SUPPORTED || (thread->copy != NULL && !python->is_frozen))
        return;
    bool has_evaluator =
        python_find_evaluator(&python->interpreter, native, python->frame_base, 0) < native->count;
    python->tid = thread->tid;
    struct python_stack merged = {
        .native = native, .add_frame = python->add_frame, .context = python->context};
    enum python_outcome outcome =
        has_evaluator || native->is_truncated
            ? find_and_merge(python, thread->own_tid, &merged, has_evaluator && !python->is_frozen)
            : PYTHON_NO_FRAMES;
    stack->has_unreadable_python = outcome == PYTHON_UNREADABLE;
    if (outcome == PYTHON_MERGED) {
        memcpy(stack->frames, merged.merged, merged.count * sizeof *stack->frames);
        stack->count = merged.count;
        stack->is_truncated = merged.is_truncated;
    }
    drop_blocks(python);
}

void remote_python_free(struct remote_python *python)
{
    drop_blocks(python);
    map_free(&python->looked_at);
    map_free(&python->states);
}
