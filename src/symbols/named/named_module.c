#include "symbols/named/named_module.h"

#include <string.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/thread.h"
#include "symbols/named/python_scopes.h"

struct named_module {
    struct symbol_module base;
    pthread_mutex_t lock;
    size_t limit;
    struct intern texts;
    struct intern chains; /* Arrays of symbol_frame, which point into `texts`. */
    struct map qualified; /* Names in `texts`, by a hash of the plain function. */
};

static size_t bytes_held(const struct named_module *module)
{
    return intern_bytes(&module->texts) + intern_bytes(&module->chains);
}

/* NULL if it is new and there is no room. */
static const char *keep_text(struct named_module *module, const char *text, bool has_room)
{
    text = text != NULL ? text : "";
    uint32_t id = has_room ? intern_add_text(&module->texts, text)
                           : intern_find(&module->texts, text, strlen(text));
    return id != INTERN_NONE ? intern_data(&module->texts, id) : NULL;
}

uint64_t named_module_add(struct symbol_module *base, const struct symbol_frame *frames,
                          size_t count)
{
    struct named_module *module = (struct named_module *)base;
    LOCK_UNTIL_RETURN(&module->lock);
    bool has_room =
        bytes_held(module) <= module->limit && intern_count(&module->chains) < NAMED_MODULE_SIZE;
    struct symbol_frame *kept = xcalloc(count, sizeof *kept);
    for (size_t i = 0; i < count; i++)
        kept[i] = (struct symbol_frame){keep_text(module, frames[i].name, has_room),
                                        keep_text(module, frames[i].system_name, has_room),
                                        keep_text(module, frames[i].file, has_room), frames[i].line,
                                        frames[i].start_line};
    uint32_t id = has_room ? intern_add(&module->chains, kept, count * sizeof *kept)
                           : intern_find(&module->chains, kept, count * sizeof *kept);
    free(kept);
    return id != INTERN_NONE ? id : 0;
}

size_t named_module_bytes(struct symbol_module *base)
{
    struct named_module *module = (struct named_module *)base;
    LOCK_UNTIL_RETURN(&module->lock);
    return bytes_held(module);
}

/* The lock is dropped while the file is read. */
static const char *qualified_name(struct named_module *module, const struct symbol_frame *plain)
{
    uint64_t key = hash_mix(hash_mix(hash_mix(0, (uintptr_t)plain->name), (uintptr_t)plain->file),
                            plain->start_line);
    const char *name = map_pointer(&module->qualified, key);
    if (name != NULL)
        return name;
    struct buffer text = {0};
    pthread_mutex_unlock(&module->lock);
    python_put_scope_of(plain, &text);
    pthread_mutex_lock(&module->lock);
    buffer_puts(&text, plain->name);
    name = keep_text(module, buffer_text(&text), true);
    map_insert(&module->qualified, key)->pointer = (char *)name;
    buffer_free(&text);
    return name;
}

static uint32_t qualify(struct named_module *module, uint32_t id)
{
    struct symbol_frame frame = *(const struct symbol_frame *)intern_data(&module->chains, id);
    if (strcmp(frame.system_name, NAMED_PYTHON_PLAIN) != 0 ||
        code_kind_of_file(module->base.path) != CODE_PYTHON)
        return id;
    frame.name = qualified_name(module, &frame);
    frame.system_name = keep_text(module, "", true);
    return intern_add(&module->chains, &frame, sizeof frame);
}

static void lookup(struct symbol_module *base, const uint64_t *addresses, size_t count,
                   struct symbol_chain *chains)
{
    struct named_module *module = (struct named_module *)base;
    LOCK_UNTIL_RETURN(&module->lock);
    for (size_t i = 0; i < count; i++) {
        uint32_t id =
            addresses[i] < intern_count(&module->chains) ? qualify(module, addresses[i]) : 0;
        size_t frames = intern_size(&module->chains, id) / sizeof(struct symbol_frame);
        chains[i] = (struct symbol_chain){intern_data(&module->chains, id), frames, id != 0};
    }
}

static const char *lookup_data(__attribute__((unused)) struct symbol_module *base,
                               __attribute__((unused)) uint64_t address)
{
    return NULL;
}

static bool find_rules(__attribute__((unused)) struct symbol_module *base,
                       __attribute__((unused)) uint64_t address,
                       __attribute__((unused)) struct cfi_frame *frame)
{
    return false;
}

static bool find_function(__attribute__((unused)) struct symbol_module *base, uint64_t address,
                          uint64_t *start)
{
    *start = address;
    return true;
}

static enum symbol_quality quality(__attribute__((unused)) struct symbol_module *base)
{
    return SYMBOLS_LINES;
}

static void advise(struct symbol_module *base, struct buffer *out)
{
    struct named_module *module = (struct named_module *)base;
    if (named_module_bytes(base) > module->limit)
        buffer_printf(out, "later functions are all shown as %s; raise `memory-limit`", base->path);
}

static bool drop_tables(__attribute__((unused)) struct symbol_module *base)
{
    return true;
}

static void close_idle(__attribute__((unused)) struct symbol_module *base,
                       __attribute__((unused)) struct idle_allowance *allowance)
{
}

static void destroy(struct symbol_module *base)
{
    struct named_module *module = (struct named_module *)base;
    intern_free(&module->texts);
    intern_free(&module->chains);
    map_free(&module->qualified);
    free(module);
}

struct symbol_module *named_module_create(enum code_kind kind, size_t limit)
{
    static const struct symbol_module_ops ops = {
        .lookup = lookup,
        .lookup_data = lookup_data,
        .find_rules = find_rules,
        .find_function = find_function,
        .quality = quality,
        .advise = advise,
        .drop_tables = drop_tables,
        .close_idle = close_idle,
        .destroy = destroy,
    };
    struct named_module *module = xcalloc(1, sizeof *module);
    module->base.ops = &ops;
    module->base.path = code_kind_file(kind);
    module->base.build_id = "";
    module->base.is_open = true;
    module->limit = limit;
    named_module_add(&module->base, &(struct symbol_frame){.name = module->base.path}, 1);
    return &module->base;
}
