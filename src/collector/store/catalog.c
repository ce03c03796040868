#include "collector/store/catalog.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/hash.h"
#include "base/intern.h"
#include "profile/facts.h"
#include "profile/runtime_frames.h"

/* Text and label sets are never forgotten, so each gets only this part of the limit. */
enum { LASTING_SHARE = 8, STACK_OVERHEAD = 80 };

struct stack {
    uint32_t id, count;
    uint64_t frames[];
};

struct catalog {
    pthread_mutex_t lock;
    size_t limit;
    struct symbolizer *symbolizer;
    struct intern texts, label_sets;
    uint32_t folded_text, folded_labels;
    VEC(struct catalog_module) modules;
    struct map modules_by_symbols;
    struct map stacks_by_id, stacks_by_hash;
    uint32_t last_serial;
    size_t stack_bytes;
    int64_t folded_stacks;
};

struct catalog *catalog_create(size_t limit)
{
    struct catalog *catalog = xcalloc(1, sizeof *catalog);
    pthread_mutex_init(&catalog->lock, NULL);
    catalog->limit = SIZE_MAX;
    catalog->symbolizer = symbolizer_create();
    catalog_add_text(catalog, "");
    catalog->folded_text = catalog_add_text(catalog, FRAME_NAME_FOLDED);
    intern_add(&catalog->label_sets, "", 0);
    catalog->folded_labels = catalog_add_label(catalog, 0, "labels", FRAME_NAME_FOLDED);
    VEC_PUSH(&catalog->modules, {0});
    catalog->limit = limit;
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    MAP_EACH (entry, &catalog->stacks_by_id)
        free(entry->pointer);
    map_free(&catalog->stacks_by_id);
    map_free(&catalog->stacks_by_hash);
    map_free(&catalog->modules_by_symbols);
    VEC_FREE(&catalog->modules);
    intern_free(&catalog->texts);
    intern_free(&catalog->label_sets);
    symbolizer_destroy(catalog->symbolizer);
    pthread_mutex_destroy(&catalog->lock);
    free(catalog);
}

struct symbolizer *catalog_symbolizer(struct catalog *catalog)
{
    return catalog->symbolizer;
}

static uint32_t add_lasting(const struct catalog *catalog, struct intern *table, const void *data,
                            size_t size, uint32_t when_full)
{
    if (intern_bytes(table) <= catalog->limit / LASTING_SHARE)
        return intern_add(table, data, size);
    uint32_t id = intern_find(table, data, size);
    return id != INTERN_NONE ? id : when_full;
}

uint32_t catalog_add_text(struct catalog *catalog, const char *text)
{
    pthread_mutex_lock(&catalog->lock);
    uint32_t id = add_lasting(catalog, &catalog->texts, text, strlen(text), catalog->folded_text);
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

const char *catalog_text(struct catalog *catalog, uint32_t id)
{
    pthread_mutex_lock(&catalog->lock);
    const char *text = intern_data(&catalog->texts, id);
    pthread_mutex_unlock(&catalog->lock);
    return text;
}

const struct catalog_label *catalog_labels(struct catalog *catalog, uint32_t set, size_t *count)
{
    pthread_mutex_lock(&catalog->lock);
    const struct catalog_label *labels = intern_data(&catalog->label_sets, set);
    *count = intern_size(&catalog->label_sets, set) / sizeof *labels;
    pthread_mutex_unlock(&catalog->lock);
    return labels;
}

/* Sets are sorted by key, so the order of pushes does not make two of one. */
uint32_t catalog_add_label(struct catalog *catalog, uint32_t parent, const char *key,
                           const char *value)
{
    struct catalog_label added = {catalog_add_text(catalog, key), catalog_add_text(catalog, value)};
    size_t old_count;
    const struct catalog_label *old = catalog_labels(catalog, parent, &old_count);
    struct catalog_label set[CATALOG_MAX_LABELS + 1];
    size_t count = 0;
    for (size_t i = 0; i < old_count && old[i].key < added.key; i++)
        set[count++] = old[i];
    set[count++] = added;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].key > added.key)
            set[count++] = old[i];
    if (count > CATALOG_MAX_LABELS)
        return parent;

    pthread_mutex_lock(&catalog->lock);
    uint32_t id = add_lasting(catalog, &catalog->label_sets, set, count * sizeof *set,
                              catalog->folded_labels);
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

static uint32_t push_module(struct catalog *catalog, struct catalog_module module)
{
    if (catalog->modules.count == CATALOG_MARKS)
        return 0;
    VEC_PUSH(&catalog->modules, module);
    return catalog->modules.count - 1;
}

uint32_t catalog_add_module(struct catalog *catalog, struct catalog_module module)
{
    pthread_mutex_lock(&catalog->lock);
    struct map_entry *entry = map_insert(&catalog->modules_by_symbols, (uintptr_t)module.symbols);
    if (entry->value == 0)
        entry->value = push_module(catalog, module);
    uint32_t id = entry->value;
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

uint32_t catalog_add_provisional_module(struct catalog *catalog, struct catalog_module module)
{
    pthread_mutex_lock(&catalog->lock);
    uint32_t id = push_module(catalog, module);
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

void catalog_update_module(struct catalog *catalog, uint32_t id, struct symbol_object *symbols,
                           uint64_t text_offset)
{
    pthread_mutex_lock(&catalog->lock);
    if (id != 0) {
        catalog->modules.items[id].symbols = symbols;
        catalog->modules.items[id].text_offset = text_offset;
    }
    pthread_mutex_unlock(&catalog->lock);
}

struct catalog_module catalog_module(struct catalog *catalog, uint32_t module)
{
    pthread_mutex_lock(&catalog->lock);
    struct catalog_module found =
        catalog->modules.items[module < catalog->modules.count ? module : 0];
    pthread_mutex_unlock(&catalog->lock);
    return found;
}

static uint64_t hash_frames(const uint64_t *frames, size_t count)
{
    return hash_bytes(frames, count * sizeof *frames);
}

static size_t stack_bytes(size_t count)
{
    return STACK_OVERHEAD + count * sizeof(uint64_t);
}

/* The stack's id, or CATALOG_FOLDED_STACK if it is new and `limit` leaves no room. */
static uint32_t add_stack(struct catalog *catalog, const uint64_t *frames, size_t count,
                          size_t limit)
{
    uint64_t hash = hash_frames(frames, count);
    const struct map_entry *entry = map_find(&catalog->stacks_by_hash, hash);
    struct stack *stack = entry ? entry->pointer : NULL;
    if (stack && stack->count == count && !memcmp(stack->frames, frames, count * sizeof *frames))
        return stack->id;
    if (catalog->stack_bytes > limit || catalog->last_serial == INT32_MAX)
        return CATALOG_FOLDED_STACK;

    stack = xmalloc(sizeof *stack + count * sizeof *frames);
    stack->id = ++catalog->last_serial * 2 + (frames[count - 1] != CATALOG_TRUNCATED_FRAME);
    stack->count = count;
    memcpy(stack->frames, frames, count * sizeof *frames);
    map_insert(&catalog->stacks_by_hash, hash)->pointer = stack;
    map_insert(&catalog->stacks_by_id, stack->id)->pointer = stack;
    catalog->stack_bytes += stack_bytes(count);
    return stack->id;
}

/* Keeping the leaf keeps flat totals right, and costs at most one entry for each address. */
static uint32_t add_folded(struct catalog *catalog, uint64_t leaf)
{
    catalog->folded_stacks++;
    return add_stack(catalog, (uint64_t[]){leaf, CATALOG_FOLDED_FRAME}, 2,
                     catalog->limit + catalog->limit / LASTING_SHARE);
}

static size_t without_cancellation(const struct catalog *catalog, const uint64_t *frames,
                                   size_t count, uint64_t *kept)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t module = WIRE_FRAME_OBJECT(frames[i]);
        bool has_caller = i + 1 < count && WIRE_FRAME_OBJECT(frames[i + 1]) != CATALOG_MARKS;
        const struct symbol_object *symbols =
            module < catalog->modules.count ? catalog->modules.items[module].symbols : NULL;
        if (!has_caller || symbols == NULL ||
            !symbol_is_cancellation(symbols, WIRE_FRAME_ADDRESS(frames[i])))
            kept[kept_count++] = frames[i];
    }
    return kept_count;
}

uint32_t catalog_add_stack(struct catalog *catalog, const uint64_t *frames, size_t count)
{
    if (count == 0 || count > CATALOG_MAX_FRAMES)
        return CATALOG_NO_STACK;
    pthread_mutex_lock(&catalog->lock);
    uint64_t kept[CATALOG_MAX_FRAMES];
    count = without_cancellation(catalog, frames, count, kept);
    uint32_t id = add_stack(catalog, kept, count, catalog->limit);
    if (id == CATALOG_FOLDED_STACK)
        id = add_folded(catalog, kept[0]);
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

static const struct stack *find_stack(const struct catalog *catalog, uint32_t id)
{
    const struct map_entry *entry = map_find(&catalog->stacks_by_id, id);
    return entry ? entry->pointer : NULL;
}

uint32_t catalog_fold_stack(struct catalog *catalog, uint32_t stack)
{
    uint64_t frames[CATALOG_MAX_FRAMES];
    size_t count = catalog_stack(catalog, stack, frames);
    bool is_whole = stack != CATALOG_NO_STACK && frames[count - 1] != CATALOG_FOLDED_FRAME;
    pthread_mutex_lock(&catalog->lock);
    uint32_t id = is_whole ? add_folded(catalog, frames[0]) : CATALOG_FOLDED_STACK;
    pthread_mutex_unlock(&catalog->lock);
    return id;
}

size_t catalog_stack(struct catalog *catalog, uint32_t stack, uint64_t frames[CATALOG_MAX_FRAMES])
{
    pthread_mutex_lock(&catalog->lock);
    const struct stack *found = find_stack(catalog, stack);
    /* Again, since libc may not have been open when the stack was added. */
    size_t count = found ? without_cancellation(catalog, found->frames, found->count, frames) : 1;
    if (found == NULL)
        frames[0] = stack == CATALOG_NO_STACK ? CATALOG_TRUNCATED_FRAME : CATALOG_FOLDED_FRAME;
    pthread_mutex_unlock(&catalog->lock);
    return count;
}

void catalog_keep_stacks(struct catalog *catalog, const struct map *kept)
{
    pthread_mutex_lock(&catalog->lock);
    struct map old = catalog->stacks_by_id;
    catalog->stacks_by_id = (struct map){0};
    map_free(&catalog->stacks_by_hash);
    MAP_EACH (entry, &old) {
        struct stack *stack = entry->pointer;
        if (map_find(kept, stack->id) == NULL) {
            catalog->stack_bytes -= stack_bytes(stack->count);
            free(stack);
            continue;
        }
        uint64_t hash = hash_frames(stack->frames, stack->count);
        map_insert(&catalog->stacks_by_hash, hash)->pointer = stack;
        map_insert(&catalog->stacks_by_id, stack->id)->pointer = stack;
    }
    map_free(&old);
    pthread_mutex_unlock(&catalog->lock);
}

struct symbol_chain catalog_name_frame(struct catalog *catalog, uint64_t frame)
{
    static const struct symbol_frame marks[] = {
        {FRAME_NAME_UNKNOWN, "", "", 0, 0},
        {FRAME_NAME_TRUNCATED, "", "", 0, 0},
        {FRAME_NAME_FOLDED, "", "", 0, 0},
        {FRAME_NAME_UNSAMPLED, "", "", 0, 0},
    };
    struct symbol_object *symbols = catalog_module(catalog, WIRE_FRAME_OBJECT(frame)).symbols;
    if (symbols != NULL)
        return symbol_lookup(symbols, WIRE_FRAME_ADDRESS(frame));
    bool is_mark = frame >= CATALOG_TRUNCATED_FRAME && frame <= CATALOG_UNSAMPLED_FRAME;
    size_t mark = is_mark ? WIRE_FRAME_ADDRESS(frame) : 0;
    return (struct symbol_chain){&marks[mark], 1, true};
}

void catalog_put_lock_name(struct catalog *catalog, uint64_t lock, struct buffer *out)
{
    struct catalog_module module = catalog_module(catalog, WIRE_FRAME_OBJECT(lock));
    uint64_t address = WIRE_FRAME_ADDRESS(lock);
    const char *name = module.symbols ? symbol_lookup_data(module.symbols, address) : NULL;
    if (name != NULL)
        buffer_puts(out, name);
    else
        buffer_printf(out, "0x%" PRIx64, module.bias + address);
}

bool catalog_stack_is_lock(struct catalog *catalog, uint32_t stack)
{
    enum { DEEPEST_LOCK_FRAME = 24 };
    uint64_t frames[CATALOG_MAX_FRAMES];
    size_t count = catalog_stack(catalog, stack, frames);
    VEC(const char *) names = {0};
    for (size_t i = 0; i < count && i < DEEPEST_LOCK_FRAME; i++) {
        struct symbol_chain chain = catalog_name_frame(catalog, frames[i]);
        for (size_t line = 0; line < chain.count; line++)
            VEC_PUSH(&names, chain.frames[line].name);
    }
    bool is_lock = runtime_stack_is_lock(names.items, names.count);
    VEC_FREE(&names);
    return is_lock;
}

size_t catalog_bytes(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    size_t bytes =
        catalog->stack_bytes + intern_bytes(&catalog->texts) + intern_bytes(&catalog->label_sets);
    pthread_mutex_unlock(&catalog->lock);
    return bytes;
}

bool catalog_is_spent(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    bool is_spent = catalog->modules.count == CATALOG_MARKS || catalog->last_serial == INT32_MAX;
    pthread_mutex_unlock(&catalog->lock);
    return is_spent;
}

int64_t catalog_folded_stacks(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->lock);
    int64_t count = catalog->folded_stacks;
    pthread_mutex_unlock(&catalog->lock);
    return count;
}
