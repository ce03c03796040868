#include "collector/output/shown_stack.h"

#include "profile/python_fold.h"

static const char *file_of(struct dictionary *dictionary, uint64_t frame)
{
    struct symbol_module *symbols = dictionary_module(dictionary, WIRE_FRAME_OBJECT(frame)).symbols;
    return symbols != NULL ? symbols->path : "[]";
}

bool shown_frame_is_python(struct dictionary *dictionary, uint64_t frame)
{
    return code_kind_of_file(file_of(dictionary, frame)) == CODE_PYTHON;
}

static bool is_interpreter(struct dictionary *dictionary, uint64_t frame)
{
    const char *file = file_of(dictionary, frame);
    if (python_owns_function(file, ""))
        return true;
    struct symbol_chain chain = dictionary_name_frame(dictionary, frame);
    return python_owns_function(file, chain.frames[chain.count - 1].name);
}

size_t shown_stack(struct dictionary *dictionary, uint32_t stack, bool has_crashed,
                   uint64_t frames[DICTIONARY_MAX_FRAMES])
{
    size_t count = dictionary_stack(dictionary, stack, frames), first = 0, kept = has_crashed;
    while (first < count && !shown_frame_is_python(dictionary, frames[first]))
        first++;
    if (first == count)
        return count;
    for (size_t i = kept; i < count; i++)
        if (!is_interpreter(dictionary, frames[i]))
            frames[kept++] = frames[i];
    return kept;
}
