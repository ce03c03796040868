/* Joins what symbol tables, DWARF and unwind tables know about an address. */
#include <inttypes.h>
#include <string.h>

#include "symbols/demangle.h"
#include "symbols/dwarf/names.h"
#include "symbols/elf/plt.h"
#include "symbols/locate.h"
#include "symbols/object.h"

static const char *keep(struct symbol_object *object, const char *text, size_t length)
{
    return intern_data(&object->text, intern_add(&object->text, text, length));
}

/* Keeps the text in `scratch`, and empties that. */
static const char *keep_scratch(struct symbol_object *object, struct buffer *scratch)
{
    const char *text = keep(object, buffer_text(scratch), scratch->size);
    scratch->size = 0;
    return text;
}

static const char *keep_unversioned(struct symbol_object *object, const char *symbol)
{
    return keep(object, symbol, strcspn(symbol, "@"));
}

/* Turns "/project/build/../src/a.c" into "/project/src/a.c", which outlives the build folder. */
static void tidy_path(struct buffer *path)
{
    char *text = buffer_text(path);
    if (text[0] != '/' || strstr(text, "/.") == NULL)
        return;
    size_t size = 0;
    for (const char *part = text; *part != '\0';) {
        size_t length = 1 + strcspn(part + 1, "/");
        if (length == 3 && memcmp(part, "/..", 3) == 0) {
            const char *slash = memrchr(text, '/', size);
            size = slash ? (size_t)(slash - text) : 0;
        } else if (length != 2 || part[1] != '.') {
            memmove(text + size, part, length);
            size += length;
        }
        part += length;
    }
    path->size = size;
}

static void set_position(struct symbol_object *object, const struct debug_frame *source,
                         struct symbol_frame *frame, struct buffer *scratch)
{
    if (source->file != NULL) {
        if (source->file[0] != '/' && source->folder != NULL && source->folder[0] == '/')
            buffer_printf(scratch, "%s/", source->folder);
        buffer_puts(scratch, source->file);
        tidy_path(scratch);
    }
    frame->file = keep_scratch(object, scratch);
    frame->line = source->line;
    frame->start_line = source->start_line;
}

static void name_from_dwarf(struct symbol_object *object, struct debug_frame *source,
                            struct symbol_frame *frame, struct buffer *scratch)
{
    debug_info_put_name(object->tables.debug_info, source, scratch);
    frame->name = keep_scratch(object, scratch);
    const char *symbol = function_symbol(&source->function);
    frame->system_name = symbol ? keep_unversioned(object, symbol) : "";
    /* pprof cuts the brackets out of a name that equals its system name. */
    if (frame->system_name == frame->name && strpbrk(frame->name, "<(") != NULL)
        frame->system_name = "";
}

/* `source` is NULL without DWARF. Returns false if nothing names the function. */
static bool name_outermost(struct symbol_object *object, uint64_t address,
                           struct debug_frame *source, struct symbol_frame *frame,
                           struct buffer *scratch)
{
    const struct object_tables *tables = &object->tables;
    const char *hint = source ? function_symbol(&source->function) : NULL;
    uint64_t start;
    const char *symbol = symbol_table_find(&tables->functions, address, hint, &start);
    const struct range *extent = symbol ? NULL : ranges_find(&tables->extents, address, NULL);
    if (symbol == NULL && hint == NULL) {
        symbol = symbol_table_find_label(&tables->functions, address, &start);
        /* Where unwind tables begin, so does another function. */
        if (symbol != NULL && extent != NULL && extent->low > start)
            symbol = NULL;
    }
    if (symbol != NULL) {
        frame->system_name = keep_unversioned(object, symbol);
        demangle_function_name(frame->system_name, scratch);
        if (source != NULL)
            function_put_generics(&source->function, symbol, scratch);
        frame->name = keep_scratch(object, scratch);
        return true;
    }
    if (hint != NULL) {
        name_from_dwarf(object, source, frame, scratch);
        return true;
    }
    symbol = object->file ? plt_target(object->file, &tables->functions, address) : NULL;
    if (symbol != NULL) {
        symbol = keep_unversioned(object, symbol);
        buffer_printf(scratch, "%s@plt", symbol);
        frame->system_name = keep_scratch(object, scratch);
        demangle_function_name(symbol, scratch);
        buffer_puts(scratch, "@plt");
        frame->name = keep_scratch(object, scratch);
        return true;
    }
    buffer_printf(scratch, "%s+0x%" PRIx64,
                  locate_is_vdso(object->path) ? "[vdso]" : basename(object->path),
                  extent ? extent->low : address);
    frame->name = frame->system_name = keep_scratch(object, scratch);
    return false;
}

/* `info` may be NULL. */
static struct symbol_chain *resolve(struct symbol_object *object, struct debug_info *info,
                                    uint64_t address)
{
    struct debug_frame sources[DEEPEST_INLINING];
    uint64_t start = 0;
    if (info != NULL)
        symbol_table_find(&object->tables.functions, address, NULL, &start);
    size_t count = info ? debug_info_lookup(info, address, start, sources) : 0;
    if (count == 0)
        sources[count++] = (struct debug_frame){0};

    struct buffer scratch = {0};
    struct symbol_frame *frames = arena_alloc(&object->frames, count * sizeof *frames);
    for (size_t i = 0; i < count; i++) {
        set_position(object, &sources[i], &frames[count - 1 - i], &scratch);
        if (i > 0)
            name_from_dwarf(object, &sources[i], &frames[count - 1 - i], &scratch);
    }
    struct symbol_chain *chain = arena_alloc(&object->frames, sizeof *chain);
    *chain = (struct symbol_chain){.frames = frames, .count = count};
    chain->is_named = name_outermost(object, address, sources[0].has_function ? sources : NULL,
                                     &frames[count - 1], &scratch);
    buffer_free(&scratch);
    return chain;
}

static const struct symbol_chain *learn(struct symbol_object *object, uint64_t address)
{
    object->has_blind_answers |= object->file == NULL;
    bool has_room = object_load_debug_info(object);
    struct map_entry *answer =
        map_insert(has_room ? &object->chains : &object->stopgap_chains, address);
    if (answer->pointer == NULL) {
        object_load_functions(object);
        answer->pointer = resolve(object, has_room ? object->tables.debug_info : NULL, address);
    }
    return answer->pointer;
}

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Functions come before DWARF in the budget. Returns a sieve's addresses to free, or NULL. */
static uint64_t *prepare_functions(struct symbol_object *object, const uint64_t *addresses,
                                   struct sieve *sieve)
{
    if (object_affords_symbols(object)) {
        object_load_functions(object);
        return NULL;
    }
    uint64_t *sorted = xcalloc(sieve->count, sizeof *sorted);
    memcpy(sorted, addresses, sieve->count * sizeof *sorted);
    qsort(sorted, sieve->count, sizeof *sorted, compare_addresses);
    sieve->addresses = sorted;
    object_start_sifting(object, sieve);
    return sorted;
}

/* False if a file changed while it was read. What it said is then forgotten. */
static bool try_lookups(struct symbol_object *object, const uint64_t *addresses, size_t count,
                        struct symbol_chain *chains)
{
    VEC(uint64_t) learnt = {0};
    struct sieve sieve = {.count = count};
    uint64_t *sorted = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct map_entry *known = map_find(&object->chains, addresses[i]);
        if (known != NULL) {
            chains[i] = *(const struct symbol_chain *)known->pointer;
            continue;
        }
        if (learnt.count == 0) {
            object_check_files(object);
            sorted = prepare_functions(object, addresses, &sieve);
        }
        VEC_PUSH(&learnt, addresses[i]);
        chains[i] = *learn(object, addresses[i]);
    }
    object_stop_sifting(object);
    free(sorted);
    bool is_sound = learnt.count == 0 || object_check_files(object);
    for (size_t i = 0; !is_sound && i < learnt.count; i++) {
        map_remove(&object->chains, learnt.items[i]);
        map_remove(&object->stopgap_chains, learnt.items[i]);
    }
    VEC_FREE(&learnt);
    return is_sound;
}

void symbol_lookup_many(struct symbol_object *object, const uint64_t *addresses, size_t count,
                        struct symbol_chain *chains)
{
    enum { ATTEMPTS = 3 };
    object_lock(object);
    for (int failures = 1; !try_lookups(object, addresses, count, chains); failures++)
        if (failures >= ATTEMPTS)
            object_give_up_files(object);
    object_unlock(object);
}

struct symbol_chain symbol_lookup(struct symbol_object *object, uint64_t address)
{
    struct symbol_chain chain;
    symbol_lookup_many(object, &address, 1, &chain);
    return chain;
}

static const char *resolve_variable(struct symbol_object *object, uint64_t address)
{
    object_check_files(object);
    object->has_blind_answers |= object->file == NULL;
    struct sieve sieve = {&address, 1};
    if (!object->tables.has_variables && !object_affords_symbols(object))
        object_start_sifting(object, &sieve);
    object_load_variables(object);
    uint64_t start;
    const char *symbol = symbol_table_find(&object->tables.variables, address, NULL, &start);
    object_stop_sifting(object);
    if (symbol == NULL)
        return NULL;
    struct buffer scratch = {0};
    demangle_function_name(keep_unversioned(object, symbol), &scratch);
    if (address != start)
        buffer_printf(&scratch, "+0x%" PRIx64, address - start);
    const char *name = keep_scratch(object, &scratch);
    buffer_free(&scratch);
    return name;
}

const char *symbol_lookup_data(struct symbol_object *object, uint64_t address)
{
    object_lock(object);
    const struct map_entry *answer = map_find(&object->variables, address);
    const char *name = answer ? answer->pointer : resolve_variable(object, address);
    if (answer == NULL && object_check_files(object))
        map_insert(&object->variables, address)->pointer = (void *)name;
    else if (answer == NULL)
        name = NULL;
    object_unlock(object);
    return name;
}
