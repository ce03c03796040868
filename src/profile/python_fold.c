#include "profile/python_fold.h"

#include <fnmatch.h>
#include <string.h>

#include "profile/code_kind.h"

/* clang-format off */
static const char *const files[] = {
    "python", "python3", "python3.[0-9]", "python3.[0-9][0-9]", "python3.[0-9][dm]",
    "python3.[0-9][0-9][dt]", "platform-python*", "libpython3*.so*", NULL,
};

/* Its interface, and the static functions through which it makes calls. */
static const char *const functions[] = {
    "Py[A-Z_]*", "_Py*", "_TAIL_CALL_*", "pymain_*", "run_mod", "run_eval_code_obj", "pyrun_*",
    "cfunction_*", "method_vectorcall*", "function_code_fastcall", "call_function", "do_call_core",
    "object_vacall", "vectorcall_*", "type_call", "slot_tp_*", "slot_[nsm][bqp]_*", "wrap*_call",
    "gen_send_ex*", "gen_iternext", "builtin_*", "thread_run", "t_bootstrap", "pythread_wrapper",
    "import_find_and_load", "context_run", "list_sort*", "pymalloc_*", "gc_collect*", NULL,
};
/* clang-format on */

static bool matches_any(const char *const *patterns, const char *text)
{
    while (*patterns != NULL && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_interpreter(const char *path)
{
    return matches_any(files, basename(path));
}

/* Extensions have names like the interpreter's too, so libraries are told by their files alone. */
static bool may_embed(const char *path)
{
    return path[0] != '[' && strstr(basename(path), ".so") == NULL;
}

bool python_owns_function(const char *path, const char *name)
{
    return is_interpreter(path) || (may_embed(path) && matches_any(functions, name));
}

bool profile_has_python(const struct profile *profile)
{
    VEC_EACH (mapping, &profile->mappings)
        if (code_kind_of_file(profile_text(profile, mapping->file)) == CODE_PYTHON)
            return true;
    return false;
}

static uint32_t outermost_name(const struct profile *profile,
                               const struct profile_location *location)
{
    uint32_t function =
        profile->lines.items[location->first_line + location->line_count - 1].function;
    return profile->functions.items[function].name;
}

const char *python_find_host(const struct profile *profile)
{
    static const char name[] = "_PyEval_EvalFrameDefault";
    uint32_t evaluator = intern_find(&profile->strings, name, sizeof name - 1);
    for (size_t i = 0; evaluator != INTERN_NONE && i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping == PROFILE_NO_MAPPING || location->line_count == 0 ||
            outermost_name(profile, location) != evaluator)
            continue;
        const char *path = profile_text(profile, profile->mappings.items[location->mapping].file);
        return may_embed(path) && !is_interpreter(path) ? path : NULL;
    }
    return NULL;
}

enum { OF_OTHERS, OF_PYTHON_CODE, OF_INTERPRETER, OF_EITHER };

static uint8_t *classify_locations(const struct profile *profile)
{
    uint8_t *by_mapping = xcalloc(profile->mappings.count, 1);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        const char *path = profile_text(profile, profile->mappings.items[i].file);
        by_mapping[i] = code_kind_of_file(path) == CODE_PYTHON ? OF_PYTHON_CODE
                        : is_interpreter(path)                 ? OF_INTERPRETER
                        : may_embed(path)                      ? OF_EITHER
                                                               : OF_OTHERS;
    }
    uint8_t *classes = xcalloc(profile->locations.count, 1);
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.items[i];
        if (location->mapping != PROFILE_NO_MAPPING)
            classes[i] = by_mapping[location->mapping];
        if (classes[i] != OF_EITHER || location->line_count == 0)
            continue;
        if (matches_any(functions, profile_text(profile, outermost_name(profile, location))))
            classes[i] = OF_INTERPRETER;
    }
    free(by_mapping);
    return classes;
}

void profile_fold_interpreter(struct profile *profile)
{
    if (!profile_has_python(profile))
        return;
    uint8_t *classes = classify_locations(profile);
    for (size_t i = 0; i < profile->samples.count; i++) {
        uint32_t *frames = profile_frames(profile, i);
        uint32_t count = profile->samples.items[i].frame_count, first = 0, kept = 0;
        while (first < count && classes[frames[first]] != OF_PYTHON_CODE)
            first++;
        if (first == count)
            continue;
        for (uint32_t at = 0; at < count; at++)
            if (classes[frames[at]] != OF_INTERPRETER)
                frames[kept++] = frames[at];
        profile->samples.items[i].frame_count = kept;
    }
    free(classes);
}
