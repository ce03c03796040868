#include "collector/intake/process.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/proc.h"
#include "collector/store/offers.h"

/* A name stays a while after its thread's end, for what its destructors still do. */
#define THREAD_ENDED (UINT64_C(1) << 32)

enum { MAX_THREAD_NAMES = 4 * WIRE_MAX_SLOTS };

static uint32_t look_up(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = map_find(map, key);
    return entry ? (uint32_t)entry->value : 0;
}

uint32_t process_stack(struct process *process, uint64_t wire_stack)
{
    struct map_entry *entry = map_find(&process->stacks, wire_stack);
    if (entry == NULL)
        return wire_stack != 0 && process->has_forgotten ? CATALOG_FOLDED_STACK : CATALOG_NO_STACK;
    entry->value = (uint64_t)process->second << 32 | (uint32_t)entry->value;
    return (uint32_t)entry->value;
}

uint32_t process_labels(const struct process *process, uint32_t wire_labels)
{
    return wire_labels != 0 ? look_up(&process->label_sets, wire_labels) : 0;
}

uint32_t process_thread_name(const struct process *process, uint32_t tid)
{
    uint32_t name = look_up(&process->thread_names, tid);
    return name != 0 ? name : process->name;
}

struct tally_key process_key(struct process *process, uint32_t tid,
                             const struct wire_origin *origin)
{
    return (struct tally_key){
        .stack = process_stack(process, origin->stack),
        .labels = process_labels(process, origin->labels),
        .thread = process_thread_name(process, tid),
        .process = process->name,
        .pid = process->pid,
    };
}

static const struct process_object *find_object(const process_objects *objects, uint64_t address)
{
    for (size_t i = objects->count; i-- > 0;)
        if (address >= objects->items[i].start && address < objects->items[i].end)
            return &objects->items[i];
    return NULL;
}

uint64_t process_locate(const struct process *process, uint64_t address)
{
    const struct process_object *object = find_object(&process->objects, address);
    if (object == NULL)
        object = find_object(&process->unloaded, address);
    return object ? WIRE_FRAME(object->module, address - object->bias) : WIRE_FRAME(0, address);
}

static void clear_place(process_objects *objects, const struct process_object *added)
{
    size_t kept = 0;
    VEC_EACH (object, objects)
        if (object->end <= added->start || object->start >= added->end)
            objects->items[kept++] = *object;
    objects->count = kept;
}

/* Whatever lay in the new object's place has been unloaded. */
static void place_object(struct process *process, struct process_object added)
{
    clear_place(&process->objects, &added);
    clear_place(&process->unloaded, &added);
    if (added.module != 0 && added.start < added.end && process->objects.count < WIRE_MAX_OBJECTS)
        VEC_PUSH(&process->objects, added);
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

/* The executable's are offered unasked, since the first stack that lacks them is cut. */
static void offer_tables(struct process *process, const struct wire_object *object,
                         struct symbol_object *symbols)
{
    bool is_asked = object->flags & WIRE_OBJECT_LACKS_TABLES;
    int id;
    if (symbols != NULL && (is_asked || object->flags & WIRE_OBJECT_EXECUTABLE) &&
        offers_make(catalog_offers(process->catalog), symbols, process->pid, is_asked, &id))
        process->segment.header->tables[object->index % WIRE_TABLE_OFFERS] =
            WIRE_OFFER(object->serial, id);
}

/* CLOCK_REALTIME at a time of the agent's; 0 for 0. */
static int64_t real_time(int64_t time_ns)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    return time_ns > 0 && time_ns <= now_ns ? clock_ns(CLOCK_REALTIME) - (now_ns - time_ns) : 0;
}

static struct symbol_object *open_object(struct process *process,
                                         const struct symbol_source *source)
{
    return rights_open_object(&process->rights, catalog_symbolizer(process->catalog), source,
                              process->executable);
}

static void load_object(struct process *process, const struct wire_object *object)
{
    char build_id[2 * sizeof object->build_id + 1] = "";
    for (size_t i = 0; i < object->build_id_size && i < sizeof object->build_id; i++)
        snprintf(build_id + 2 * i, 3, "%02x", object->build_id[i]);
    struct symbol_source source = {
        .path = object->flags & WIRE_OBJECT_VDSO ? "[vdso]" : object->path,
        .build_id = build_id,
        .pid = process->pid,
        .mapped_at = object->text_start,
        .loaded_ns = real_time(object->time_ns),
    };
    struct catalog_module module = {
        .symbols = open_object(process, &source),
        .bias = object->bias,
        .text_start = object->text_start - object->bias,
        .text_end = object->text_end - object->bias,
        .text_offset = object->text_offset,
    };
    if (object->flags & WIRE_OBJECT_NO_HEADERS)
        symbol_offset_of_address(module.symbols, module.text_start, &module.text_offset);
    uint32_t id = catalog_add_module(process->catalog, module);
    map_insert(&process->modules, object->index)->value = id;
    if (object->flags & WIRE_OBJECT_EXECUTABLE)
        process->executable_module = id;
    place_object(process, (struct process_object){id, object->bias, object->start, object->end,
                                                  object->serial});
}

static void define_object(struct process *process, const struct wire_object *object)
{
    if (object->index == 0 || object->index >= WIRE_MAX_OBJECTS)
        return;
    if (object->flags & WIRE_OBJECT_UNLOADED) {
        unload_object(process, object->serial);
        return;
    }
    if (!(object->flags & WIRE_OBJECT_LACKS_TABLES))
        load_object(process, object);
    uint32_t module = look_up(&process->modules, object->index);
    offer_tables(process, object, catalog_module(process->catalog, module).symbols);
}

static void scan_object(struct process *process, const struct proc_map *map,
                        const struct proc_mapping *text)
{
    struct symbol_source source = {text->path, NULL, process->pid, text->start, 0};
    struct catalog_module module = {
        .symbols = open_object(process, &source),
        .text_offset = text->offset,
    };
    /* The mapping may begin below its segment, but one page into it is inside, or its end is. */
    uint64_t probe = 0;
    while (!symbol_address_of_offset(module.symbols, text->offset + probe, &module.text_start))
        if ((probe += 16) > 4096)
            return;
    module.text_start -= probe;
    module.text_end = module.text_start + (text->end - text->start);
    module.bias = text->start - module.text_start;

    const struct proc_mapping *last = text;
    const struct proc_mapping *end = map->mappings.items + map->mappings.count;
    while (last + 1 < end && last[1].inode == text->inode)
        last++;
    bool has_bss = last + 1 < end && last[1].start == last->end && *last[1].path == '\0';
    place_object(process, (struct process_object){
                              catalog_add_module(process->catalog, module), module.bias,
                              proc_map_file_start(map, text)->start, last[has_bss].end, 0});
}

void process_scan_objects(struct process *process)
{
    struct proc_map map = {0};
    if (proc_map_read(&map, process->pid))
        VEC_EACH (mapping, &map.mappings)
            if (mapping->is_executable && mapping->inode != 0 &&
                find_object(&process->objects, mapping->start) == NULL)
                scan_object(process, &map, mapping);
    proc_map_free(&map);
}

static void define_stack(struct process *process, const struct wire_stack *stack, size_t size)
{
    uint64_t frames[WIRE_MAX_FRAMES + CATALOG_MAX_FRAMES];
    size_t count = stack->frame_count;
    if (stack->id == 0 || count > WIRE_MAX_FRAMES || count > (size - sizeof *stack) / 8)
        return;
    for (uint32_t i = 0, object = 0, module = 0; i < count; i++) {
        if (WIRE_FRAME_OBJECT(stack->frames[i]) != object) {
            object = WIRE_FRAME_OBJECT(stack->frames[i]);
            module = look_up(&process->modules, object);
        }
        frames[i] = WIRE_FRAME(module, stack->frames[i]);
    }
    if (stack->parent != 0)
        count +=
            catalog_stack(process->catalog, process_stack(process, stack->parent), frames + count);
    else if (stack->flags & WIRE_STACK_TRUNCATED)
        frames[count++] = CATALOG_TRUNCATED_FRAME;
    if (count > CATALOG_MAX_FRAMES) {
        count = CATALOG_MAX_FRAMES;
        frames[count - 1] = CATALOG_TRUNCATED_FRAME;
    }
    uint32_t id = catalog_add_stack(process->catalog, frames, count);
    map_insert(&process->stacks, stack->id)->value = (uint64_t)process->second << 32 | id;
}

static void define_label(struct process *process, const struct wire_label *label, size_t size)
{
    size_t key_size = strlen(label->text) + 1;
    if (label->id == 0 || label->id > WIRE_MAX_LABEL_SETS || sizeof *label + key_size > size)
        return;
    uint32_t set = catalog_add_label(process->catalog, process_labels(process, label->parent),
                                     label->text, label->text + key_size);
    map_insert(&process->label_sets, label->id)->value = set;
}

static void name_thread(struct process *process, uint32_t tid, const struct wire_thread_name *given)
{
    char name[WIRE_NAME_SIZE + 1] = "";
    memcpy(name, given->name, WIRE_NAME_SIZE);
    if (process->thread_names.count >= MAX_THREAD_NAMES)
        map_free(&process->thread_names);
    map_insert(&process->thread_names, tid)->value = catalog_add_text(process->catalog, name);
}

static void end_thread(struct process *process, uint32_t tid)
{
    size_t turn = process->ended_thread_count++ % COUNT_OF(process->ended_threads);
    struct map_entry *entry = map_find(&process->thread_names, process->ended_threads[turn]);
    if (entry != NULL && entry->value & THREAD_ENDED)
        map_remove(&process->thread_names, entry->key);
    process->ended_threads[turn] = tid;
    entry = map_find(&process->thread_names, tid);
    if (entry != NULL)
        entry->value |= THREAD_ENDED;
}

void process_define(struct process *process, const struct wire_record *record)
{
    const void *body = record->body;
    if (record->type == WIRE_OBJECT)
        define_object(process, body);
    else if (record->type == WIRE_STACK)
        define_stack(process, body, record->size);
    else if (record->type == WIRE_LABEL)
        define_label(process, body, record->size);
    else if (record->type == WIRE_THREAD_NAME)
        name_thread(process, record->tid, body);
    else if (record->type == WIRE_THREAD_END)
        end_thread(process, record->tid);
}

void process_mark_stacks(struct process *process, uint32_t since_second, struct map *kept)
{
    const struct wire_segment *segment = &process->segment;
    uint32_t used = atomic_load_explicit(&segment->header->slots_used, memory_order_relaxed);
    for (uint32_t i = 0; i < used && i < segment->slot_count; i++) {
        struct wire_slot slot;
        if (!wire_slot_read(&segment->slots[i], &slot))
            continue;
        map_insert(kept, process_stack(process, slot.wait_stack));
        map_insert(kept, process_stack(process, slot.routine));
        map_insert(kept, process_stack(process, slot.creator_stack));
    }
    MAP_EACH (entry, &process->stacks)
        if (entry->value >> 32 >= since_second)
            map_insert(kept, (uint32_t)entry->value);
}

void process_keep_stacks(struct process *process, const struct map *kept)
{
    struct map old = process->stacks;
    process->stacks = (struct map){0};
    MAP_EACH (entry, &old)
        if (map_find(kept, (uint32_t)entry->value) != NULL)
            map_insert(&process->stacks, entry->key)->value = entry->value;
    map_free(&old);
    process->has_forgotten = true;
    atomic_fetch_add(&process->segment.header->stack_epoch, 1);
}

size_t process_bytes(const struct process *process)
{
    return process->stacks.capacity * sizeof(struct map_entry);
}

void process_free(struct process *process)
{
    free(process->executable);
    buffer_free(&process->arguments);
    VEC_FREE(&process->objects);
    VEC_FREE(&process->unloaded);
    map_free(&process->modules);
    map_free(&process->stacks);
    map_free(&process->label_sets);
    map_free(&process->thread_names);
}
