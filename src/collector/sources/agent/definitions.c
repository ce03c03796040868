#include "collector/sources/agent/definitions.h"

#include <string.h>

/* A name stays a while after its thread's end, for what its destructors still do. */
#define THREAD_ENDED (UINT64_C(1) << 32)

enum { MAX_THREAD_NAMES = 4 * WIRE_MAX_SLOTS };

static uint32_t module_of(const struct process *process, uint32_t index)
{
    const struct map_entry *entry = map_find(&process->agent.modules, index);
    return entry ? (uint32_t)entry->value : 0;
}

static void unload_object(struct process *process, uint32_t serial)
{
    if (process->unloaded.count >= WIRE_MAX_OBJECTS)
        process->unloaded.count = 0;
    size_t kept = 0;
    VEC_EACH (object, &process->objects) {
        if (object->serial == serial)
            VEC_PUSH(&process->unloaded, *object);
        else
            process->objects.items[kept++] = *object;
    }
    process->objects.count = kept;
}

static void define_object(struct files *files, struct process *process,
                          const struct wire_object *object)
{
    if (object->index == 0 || object->index >= WIRE_MAX_OBJECTS)
        return;
    if (object->flags & WIRE_OBJECT_UNLOADED) {
        unload_object(process, object->serial);
    } else if (object->flags & WIRE_OBJECT_LACKS_TABLES) {
        files_share_tables(files, process, object, module_of(process, object->index));
    } else {
        uint32_t module = files_add_module(files, process, object);
        map_insert(&process->agent.modules, object->index)->value = module;
        if (object->flags & WIRE_OBJECT_EXECUTABLE)
            process->executable_module = module;
        process_add_object(process, (struct process_object){module, object->bias, object->start,
                                                            object->end, object->serial});
    }
}

static void define_stack(struct process *process, const struct wire_stack *stack, size_t size)
{
    uint64_t frames[WIRE_MAX_FRAMES + DICTIONARY_MAX_FRAMES];
    size_t count = stack->frame_count;
    if (stack->id == 0 || count > WIRE_MAX_FRAMES || count > (size - sizeof *stack) / 8)
        return;
    for (uint32_t i = 0, object = 0, module = 0; i < count; i++) {
        if (WIRE_FRAME_OBJECT(stack->frames[i]) != object) {
            object = WIRE_FRAME_OBJECT(stack->frames[i]);
            module = module_of(process, object);
        }
        frames[i] = WIRE_FRAME(module, stack->frames[i]);
    }
    if (stack->parent != 0)
        count += dictionary_stack(process->dictionary, process_stack(process, stack->parent),
                                  frames + count);
    else if (stack->flags & WIRE_STACK_TRUNCATED)
        frames[count++] = DICTIONARY_TRUNCATED_FRAME;
    if (count > DICTIONARY_MAX_FRAMES) {
        count = DICTIONARY_MAX_FRAMES;
        frames[count - 1] = DICTIONARY_TRUNCATED_FRAME;
    }
    uint32_t id = dictionary_add_stack(process->dictionary, frames, count);
    map_insert(&process->agent.stacks, stack->id)->value =
        (uint64_t)process->agent.second << 32 | id;
}

static void define_label(struct process *process, const struct wire_label *label, size_t size)
{
    size_t key_size = strlen(label->text) + 1;
    if (label->id == 0 || label->id > WIRE_MAX_LABEL_SETS || sizeof *label + key_size > size)
        return;
    uint32_t set = dictionary_add_label(process->dictionary, process_labels(process, label->parent),
                                        label->text, label->text + key_size);
    map_insert(&process->agent.label_sets, label->id)->value = set;
}

static void name_thread(struct process *process, uint32_t tid, const struct wire_thread_name *given)
{
    char name[WIRE_NAME_SIZE + 1] = "";
    memcpy(name, given->name, WIRE_NAME_SIZE);
    if (process->agent.thread_names.count >= MAX_THREAD_NAMES)
        map_free(&process->agent.thread_names);
    map_insert(&process->agent.thread_names, tid)->value =
        dictionary_add_text(process->dictionary, name);
}

static void end_thread(struct process *process, uint32_t tid)
{
    size_t turn = process->agent.ended_thread_count++ % COUNT_OF(process->agent.ended_threads);
    struct map_entry *entry =
        map_find(&process->agent.thread_names, process->agent.ended_threads[turn]);
    if (entry != NULL && entry->value & THREAD_ENDED)
        map_remove(&process->agent.thread_names, entry->key);
    process->agent.ended_threads[turn] = tid;
    entry = map_find(&process->agent.thread_names, tid);
    if (entry != NULL)
        entry->value |= THREAD_ENDED;
}

void definitions_take(struct files *files, struct process *process,
                      const struct wire_record *record)
{
    const void *body = record->body;
    if (record->type == WIRE_OBJECT)
        define_object(files, process, body);
    else if (record->type == WIRE_STACK)
        define_stack(process, body, record->size);
    else if (record->type == WIRE_LABEL)
        define_label(process, body, record->size);
    else if (record->type == WIRE_THREAD_NAME)
        name_thread(process, record->tid, body);
    else if (record->type == WIRE_THREAD_END)
        end_thread(process, record->tid);
}
