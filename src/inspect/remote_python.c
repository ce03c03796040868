#include "inspect/remote_python.h"

#include <string.h>

#include "base/hash.h"
#include "base/proc.h"

enum { MOST_MODULES = 1 << 16 };

/* Where linkers put a program that is not position-independent. */
enum { GNU_START = 0x400000, LLVM_START = 0x200000 };

bool remote_python_is_in(pid_t pid)
{
    struct python_reader reader = python_remote_reader(&pid);
    struct proc_map map = {0};
    struct python_exports exports;
    struct python_interpreter interpreter;
    bool is_found = false;
    proc_map_read(&map, pid);
    VEC_EACH (mapping, &map.mappings)
        is_found = is_found || (mapping->is_executable && mapping->inode != 0 &&
                                python_exports_open(&exports, &reader,
                                                    proc_map_file_start(&map, mapping)->start) &&
                                python_identify(&interpreter, &exports) == PYTHON_SUPPORTED);
    proc_map_free(&map);
    return is_found;
}

void remote_python_look_at(struct remote_python *python, pid_t tid,
                           const struct remote_module *module)
{
    if (python->looked_at.count >= MOST_MODULES ||
        map_insert(&python->looked_at, hash_mix(hash_mix(0, module->id), module->bias))->value++)
        return;
    struct python_reader reader = python_remote_reader(&tid);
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

struct state_listing {
    struct map *states;
    struct python_reader reader;
};

static bool note_state(void *context, uintptr_t state, uintptr_t handle)
{
    struct state_listing *listing = context;
    pid_t tid = python_thread_id(&listing->reader, handle);
    if (tid > 0)
        map_insert(listing->states, tid)->value = state;
    return false;
}

bool remote_python_prepare(struct remote_python *python, pid_t tid, pid_t own_tid,
                           struct python_copy *copy)
{
    if (python->support != PYTHON_SUPPORTED)
        return false;
    /* All at once, so that a dump of many threads takes one pass. */
    if (map_find(&python->states, own_tid) == NULL) {
        struct state_listing listing = {&python->states, python_remote_reader(&tid)};
        map_free(&python->states);
        python_visit_threads(&python->interpreter, &listing.reader, note_state, &listing);
    }
    copy->interpreter = python->interpreter;
    copy->tid = tid;
    copy->own_tid = own_tid;
    copy->state = map_value(&python->states, own_tid);
    return copy->state != 0;
}

static void merge(struct remote_python *python, struct python_copy *copy,
                  const struct unwind *native, struct remote_stack *stack)
{
    struct python_stack merged = {.native = native,
                                  .frame_base = python->frame_base,
                                  .add_frame = python->add_frame,
                                  .context = python->context};
    enum python_outcome outcome = python_copy_merge(copy, &merged);
    stack->has_unreadable_python = outcome == PYTHON_UNREADABLE;
    if (outcome != PYTHON_MERGED)
        return;
    python->interpreter = copy->interpreter; /* With the types that it has met. */
    map_insert(&python->states, copy->own_tid)->value = copy->state;
    memcpy(stack->frames, merged.merged, merged.count * sizeof *stack->frames);
    stack->count = merged.count;
    stack->is_truncated = merged.is_truncated;
}

void remote_python_merge(struct remote_python *python, const struct remote_thread *thread,
                         const struct unwind *native, struct remote_stack *stack)
{
    if (python->support != PYTHON_SUPPORTED)
        return;
    bool has_evaluator =
        python_find_evaluator(&python->interpreter, native, python->frame_base, 0) < native->count;
    if (!has_evaluator && !native->is_truncated)
        return;
    if (thread->copy != NULL) {
        if (thread->copy->python != NULL)
            merge(python, thread->copy->python, native, stack);
        python->samples++;
        python->unreadable += stack->has_unreadable_python;
        python->uncopied += thread->copy->python == NULL && has_evaluator;
        return;
    }
    struct python_copy *copy = xmalloc(sizeof *copy);
    if (remote_python_prepare(python, thread->tid, thread->own_tid, copy)) {
        python_copy_take(copy);
        merge(python, copy, native, stack);
    }
    free(copy);
}

void remote_python_free(struct remote_python *python)
{
    map_free(&python->looked_at);
    map_free(&python->states);
}
