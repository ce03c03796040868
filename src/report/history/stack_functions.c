#include "report/history/stack_functions.h"

#include <string.h>

#include "profile/code_kind.h"
#include "profile/python_fold.h"
#include "report/findings/ranking.h"

static const char *text_field(const struct history_names *names, enum name_table table, uint64_t id,
                              size_t field)
{
    struct name_record record;
    names_get(names, table, id, &record);
    return field < record.count ? names_text(names, record.fields[field]) : "";
}

void stack_functions_init(struct stack_functions *functions, const struct history_names *names)
{
    *functions = (struct stack_functions){
        .names = names,
        .by_record = xcalloc(intern_count(&names->tables[NAMES_FUNCTION]), sizeof(uint32_t)),
        .starts = xcalloc(intern_count(&names->tables[NAMES_LOCATION]), sizeof(uint32_t)),
    };
    VEC_PUSH(&functions->runs, 0);
    for (size_t id = 0; id < intern_count(&names->tables[NAMES_MAPPING]); id++)
        functions->has_python |=
            code_kind_of_file(text_field(names, NAMES_MAPPING, id, MAPPING_FILE)) == CODE_PYTHON;
}

void stack_functions_free(struct stack_functions *functions)
{
    intern_free(&functions->texts);
    VEC_FREE(&functions->all);
    VEC_FREE(&functions->runs);
    VEC_FREE(&functions->path);
    free(functions->by_record);
    free(functions->starts);
}

/* With `record` 0, the stand-in for the unnamed code of the mapping. */
static uint32_t add_function(struct stack_functions *functions, uint64_t record, uint64_t mapping)
{
    if (record != 0 && functions->by_record[record] != 0)
        return functions->by_record[record] - 1;
    const char *file = text_field(functions->names, NAMES_MAPPING, mapping, MAPPING_FILE);
    const char *name = text_field(functions->names, NAMES_FUNCTION, record, FUNCTION_NAME);
    char *stand_in = *name == '\0' ? xasprintf("[%s]", *file ? basename(file) : "unknown") : NULL;
    uint32_t id = intern_add_text(&functions->texts, stand_in != NULL ? stand_in : name);
    free(stand_in);
    if (id == functions->all.count)
        VEC_PUSH(&functions->all, {.is_in_system_file = runtime_is_system_file(file) ||
                                                        (functions->has_python &&
                                                         python_owns_function(file, name))});
    functions->by_record[record] = id + 1;
    return id;
}

struct function_list stack_functions_at(struct stack_functions *functions, uint32_t location)
{
    uint32_t *start = &functions->starts[location];
    if (*start == 0) {
        struct name_record record;
        names_get(functions->names, NAMES_LOCATION, location, &record);
        uint64_t mapping = record.count > 0 ? record.fields[LOCATION_MAPPING] : 0;
        *start = functions->runs.count;
        VEC_PUSH(&functions->runs, 0);
        for (size_t at = LOCATION_FIELDS; at < record.count; at += LINE_FIELDS)
            VEC_PUSH(&functions->runs,
                     add_function(functions, record.fields[at + LINE_FUNCTION], mapping));
        if (record.count <= LOCATION_FIELDS)
            VEC_PUSH(&functions->runs, add_function(functions, 0, mapping));
        functions->runs.items[*start] = functions->runs.count - *start - 1;
    }
    return (struct function_list){functions->runs.items + *start + 1,
                                  functions->runs.items[*start]};
}

/* Programs wrap malloc under names such as xmalloc and zrealloc_usable. */
static bool wraps_allocator(const char *name)
{
    static const char *const calls[] = {"malloc", "calloc", "realloc"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const char *found = strstr(name, calls[i]);
        if (found != NULL && found - name <= 4 && found[strlen(calls[i])] != 'a' &&
            memchr(name, '_', found - name) == NULL)
            return true;
    }
    return false;
}

static enum function_worth judge(const char *name, bool is_in_system_file)
{
    enum runtime_frame kind = runtime_frame_kind(name);
    if (kind == RUNTIME_ALLOCATOR || kind == RUNTIME_LOCK || kind == RUNTIME_WAIT)
        return WORTH_INTERNAL;
    if (is_in_system_file || kind != RUNTIME_NONE || wraps_allocator(name))
        return WORTH_SYSTEM;
    if (!ranking_is_named(name))
        return WORTH_UNNAMED;
    if (strcmp(name, "main") == 0)
        return WORTH_MAIN;
    return ranking_tells_where(name) ? WORTH_OWN : WORTH_SYSTEM;
}

enum function_worth stack_function_worth(struct stack_functions *functions, uint32_t function)
{
    struct stack_function *known = &functions->all.items[function];
    if (known->worth == WORTH_UNJUDGED)
        known->worth = judge(intern_data(&functions->texts, function), known->is_in_system_file);
    return known->worth;
}

struct function_list stack_functions_of(struct stack_functions *functions, uint32_t stack)
{
    functions->path.count = 0;
    uint32_t leaf = INTERN_NONE;
    while (stack != 0) {
        uint32_t location;
        stack = names_pop(functions->names, stack, &location);
        struct function_list here = stack_functions_at(functions, location);
        leaf = leaf == INTERN_NONE ? here.items[0] : leaf;
        for (size_t i = 0; i < here.count; i++) {
            enum function_worth worth = stack_function_worth(functions, here.items[i]);
            if (worth == WORTH_INTERNAL)
                functions->path.count = 0;
            else if (worth != WORTH_SYSTEM)
                VEC_PUSH(&functions->path, here.items[i]);
        }
    }
    if (functions->path.count == 0 && leaf != INTERN_NONE)
        VEC_PUSH(&functions->path, leaf);
    return (struct function_list){functions->path.items, functions->path.count};
}
