/* Signal-safe. */
#include "agent/unwind/objects.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/shm.h>

#include "agent/os/hash.h"
#include "agent/os/kernel_memory.h"
#include "agent/os/libc.h"
#include "agent/unwind/unloading.h"
#include "wire/records.h"

enum {
    RECENT_COUNT = 4096,
    BLOCK_LENGTH = 256,
    SHORTCUT_COUNT = 12,
    KEPT_UNLOADED = 256, /* So many keep their index, in case they come back. */
};

const struct wire_tables object_no_tables;

/* Blocks after the first are mapped when they are needed. */
static struct object_file first_block[BLOCK_LENGTH];
static struct object_file *_Atomic later_blocks[WIRE_MAX_OBJECTS / BLOCK_LENGTH];
static _Atomic uint32_t last_index, last_serial;

/* The index last seen at an address: a guess, which `is_there` confirms. */
static _Atomic uint16_t recent[RECENT_COUNT];

/* The first lasting objects that were found, for which the loader need not be asked again. */
static HOT_DATA struct shortcut {
    uintptr_t start;
    _Atomic uint32_t size; /* 0 until the rest is set. */
    uint32_t index;
} shortcuts[SHORTCUT_COUNT];
static HOT_DATA _Atomic uint32_t shortcut_count;

static struct object_file *file_at(uint32_t index)
{
    return LIKELY(index < BLOCK_LENGTH) ? &first_block[index]
                                        : &later_blocks[index / BLOCK_LENGTH][index % BLOCK_LENGTH];
}

/* A new index, or 0. */
static uint32_t append(void)
{
    uint32_t last = last_index;
    do {
        if (last + 1 == WIRE_PYTHON_OBJECT)
            return 0;
        uint32_t block = (last + 1) / BLOCK_LENGTH;
        if (block > 0 && later_blocks[block] == NULL) {
            struct object_file *none = NULL, *mapped = kernel_map(sizeof first_block);
            if (mapped == NULL)
                return 0;
            if (!atomic_compare_exchange_strong(&later_blocks[block], &none, mapped))
                KERNEL(munmap, mapped, sizeof first_block);
        }
    } while (!atomic_compare_exchange_weak(&last_index, &last, last + 1));
    return last + 1;
}

static bool is_same_build(const struct object_info *a, const struct object_info *b)
{
    return a->build_id.end != 0 && a->fingerprint == b->fingerprint &&
           a->range.end - a->range.start == b->range.end - b->range.start;
}

/* Marks what lay in the new object's place as unloaded. Returns an unloaded entry for it, now
 * with no serial, or 0. A lasting object never gets one, so a stale reader cannot meet it. */
static uint32_t take_unloaded(const struct object_info *info)
{
    uint32_t same = 0, oldest = 0, unloaded = 0;
    for (uint32_t index = 1, last = last_index; index <= last; index++) {
        struct object_file *file = file_at(index);
        if (file->serial == 0 || file->info.is_lasting)
            continue;
        if (file->info.range.start < info->range.end && info->range.start < file->info.range.end)
            file->is_loaded = false;
        if (file->is_loaded)
            continue;
        if (is_same_build(&file->info, info))
            same = index;
        if (unloaded++ == 0 || file->serial < file_at(oldest)->serial)
            oldest = index;
    }
    uint32_t chosen = same != 0 ? same : unloaded > KEPT_UNLOADED ? oldest : 0;
    struct object_file *file = file_at(chosen);
    uint32_t serial = file->serial;
    bool is_taken = serial != 0 && !info->is_lasting && !file->is_loaded &&
                    atomic_compare_exchange_strong(&file->serial, &serial, 0);
    return is_taken ? chosen : 0;
}

static struct unloading_hold *hold_if_in_use(const struct object *object)
{
    return object->is_in_use ? unloading_hold(object->unloading) : NULL;
}

static NOINLINE bool is_current(const struct object_file *file, const struct dl_find_object *found,
                                const struct object *object)
{
    struct unloading_hold *hold = file->info.has_headers ? hold_if_in_use(object) : NULL;
    bool result = object_info_is_current(&file->info, hold != NULL ? found : NULL);
    unloading_release(hold);
    return result;
}

/* `object` says whether it is in use. */
static ALWAYS_INLINE bool is_there(const struct object_file *file,
                                   const struct dl_find_object *found, const struct object *object)
{
    return file->is_loaded && file->serial != 0 && object_info_fits(&file->info, found) &&
           (LIKELY(file->info.is_lasting) || is_current(file, found, object));
}

/* Two threads may add one object at once, which only gives it two indexes. */
static NOINLINE uint32_t find_or_add(const struct dl_find_object *found,
                                     const struct object *object)
{
    for (uint32_t index = last_index; index > 0; index--)
        if (is_there(file_at(index), found, object))
            return index;

    struct object_info info;
    if (!describe_object(found, &info))
        return 0;
    uint32_t index = take_unloaded(&info);
    if (index == 0 && (index = append()) == 0)
        return 0;
    /* Pairs with is_safe_in_place: whoever reads any of what follows sees that the old serial is
     * gone. The swap that took it orders only what came before it. */
    atomic_thread_fence(memory_order_release);
    struct object_file *file = file_at(index);
    if (!is_same_build(&file->info, &info)) {
        const struct wire_tables *old = atomic_exchange(&file->supplied, NULL);
        if (old != NULL && old != &object_no_tables)
            KERNEL(shmdt, old);
    }
    file->info = info;
    file->defined_in = 0;
    file->asked_ns = 0;
    file->was_awaited = false;
    file->is_loaded = true;
    /* This publishes the entry: readers load the serial before the rest. */
    file->serial = ++last_serial % UINT32_MAX + 1;
    return index;
}

static void add_shortcut(const struct object *object)
{
    uint32_t count = shortcut_count;
    uintptr_t size = object->range.end - object->range.start;
    if (count == SHORTCUT_COUNT || size > UINT32_MAX ||
        !atomic_compare_exchange_strong(&shortcut_count, &count, count + 1))
        return;
    shortcuts[count].start = object->range.start;
    shortcuts[count].index = object->index;
    shortcuts[count].size = (uint32_t)size;
}

static ALWAYS_INLINE void set_object(struct object *object, struct span range, uint32_t index)
{
    object->range = range;
    object->index = index;
    object->file = file_at(index);
    object->serial = object->file->serial;
    object->bias = object->file->info.bias;
}

static SAMPLE_PATH NOINLINE bool ask_loader(uintptr_t address, struct object *object)
{
    object->unloading = unloading_state();
    struct dl_find_object found;
    if (libc_find_object((void *)address, &found) != 0)
        return false;

    _Atomic uint16_t *guess = &recent[hash64((uintptr_t)found.dlfo_map_start) % RECENT_COUNT];
    /* Pairs with the store below: the block that holds this index is mapped. */
    uint32_t index = atomic_load_explicit(guess, memory_order_acquire);
    if (UNLIKELY(!is_there(file_at(index), &found, object))) {
        index = find_or_add(&found, object);
        if (index == 0)
            return false;
        atomic_store_explicit(guess, (uint16_t)index, memory_order_release);
    }
    struct span range = {(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end};
    set_object(object, range, index);
    if (!object->file->info.is_lasting)
        return object->serial != 0 && object_info_fits(&object->file->info, &found);
    add_shortcut(object);
    return true;
}

static SAMPLE_PATH bool find(uintptr_t address, bool is_in_use, struct object *object)
{
    object->is_in_use = is_in_use;
    for (const struct shortcut *known = shortcuts; known < shortcuts + shortcut_count; known++) {
        uint32_t size = known->size;
        if (address - known->start < size) {
            set_object(object, (struct span){known->start, known->start + size}, known->index);
            return true;
        }
    }
    return ask_loader(address, object);
}

bool object_find(uintptr_t address, struct object *object)
{
    return find(address, false, object);
}

SAMPLE_PATH bool object_find_in_use(uintptr_t address, struct object *object)
{
    return find(address, true, object);
}

/* Whether what has just been read from its entry may be followed without the kernel's help. The
 * caller releases `*hold` afterwards. */
static bool is_safe_in_place(const struct object *object, struct unloading_hold **hold)
{
    const struct object_file *file = object->file;
    bool stays = file->info.has_headers &&
                 (file->info.is_lasting || (*hold = hold_if_in_use(object)) != NULL);
    atomic_thread_fence(memory_order_acquire);
    return stays && file->serial == object->serial;
}

bool object_find_rules(const struct object *object, uintptr_t address, struct memory *memory,
                       struct cfi_frame *frame)
{
    struct cfi_tables tables = object->file->info.tables;
    struct unloading_hold *hold = NULL;
    tables.memory = is_safe_in_place(object, &hold) ? NULL : memory;
    bool has_rules = tables.index != 0 && cfi_find(&tables, address, frame);
    unloading_release(hold);
    if (has_rules)
        return true;

    /* Those of an unloaded object are detached. */
    const struct wire_tables *supplied = object->file->supplied;
    struct wire_tables head;
    if (supplied == NULL || supplied == &object_no_tables ||
        !object_read(object, (uintptr_t)supplied, &head, sizeof head))
        return false;
    struct span all = {(uintptr_t)supplied->bytes, (uintptr_t)supplied->bytes + head.size};
    tables =
        (struct cfi_tables){all.start, all, all, object->file->info.is_lasting ? NULL : memory};
    return cfi_find(&tables, all.start + (address - object->bias - head.origin), frame);
}

bool object_read_code(const struct object *object, uintptr_t address, uint8_t *out, size_t size)
{
    const struct object_info *info = &object->file->info;
    if (!span_holds(info->text, address, size))
        return false;
    struct unloading_hold *hold = NULL;
    bool is_in_place = info->text_is_readable && is_safe_in_place(object, &hold);
    if (is_in_place)
        memcpy(out, (const void *)address, size);
    unloading_release(hold);
    return is_in_place || memory_copy(out, address, size);
}

bool object_read(const struct object *object, uintptr_t address, void *out, size_t size)
{
    if (size > 0 && !object->file->info.is_lasting)
        return memory_copy(out, address, size);
    if (size > 0)
        memcpy(out, (const void *)address, size);
    return true;
}

void object_take_tables(const struct object *object, int id)
{
    long address = id < 0 ? -1 : KERNEL(shmat, id, NULL, SHM_RDONLY);
    const struct wire_tables *attached = address < 0 ? NULL : (const struct wire_tables *)address;
    bool is_sound = attached != NULL && attached->magic == WIRE_TABLES_MAGIC;
    const struct wire_tables *none = NULL;
    bool is_taken = object->file->serial == object->serial &&
                    atomic_compare_exchange_strong(&object->file->supplied, &none,
                                                   is_sound ? attached : &object_no_tables);
    if (attached != NULL && !(is_sound && is_taken))
        KERNEL(shmdt, attached);
}

void objects_sweep(void (*tell)(const struct object_file *file, uint32_t index))
{
    for (uint32_t index = 1, last = last_index; index <= last; index++) {
        struct object_file *file = file_at(index);
        struct dl_find_object found;
        if (!file->is_loaded || file->info.is_lasting ||
            (libc_find_object((void *)file->info.range.start, &found) == 0 &&
             object_info_fits(&file->info, &found)))
            continue;
        tell(file, index);
        file->is_loaded = false;
    }
}
