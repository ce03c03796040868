/* Signal-safe. */
#include "python/interpreter.h"

#include <string.h>

#include "unwind/fde.h"

enum { CANDIDATE_RELEASE = 0xc, FINAL_RELEASE = 0xf, MOST_STATES = 1 << 16, WINDOW_SIZE = 128 };

static bool has(const struct python_exports *exports, const char *name)
{
    return python_exports_find(exports, name).start != 0;
}

/* Before 3.11 only its functions tell. */
static uint32_t find_version(const struct python_exports *exports)
{
    uintptr_t stated = python_exports_find(exports, "Py_Version").start;
    if (stated != 0)
        return (uint32_t)python_read_word(exports->reader, stated);
    uint32_t minor = has(exports, "Py_NewRef") ? 10 : has(exports, "PyFrame_GetCode") ? 9 : 0;
    return minor != 0 ? 3U << 24 | minor << 16 | FINAL_RELEASE << 4 : 0;
}

static bool fill_window(const struct memory *memory, uintptr_t start)
{
    return python_read(memory->source, start, memory->window, memory->window_size);
}

/* It has no symbol in a stripped file. GCC puts its unwind entry right after the function's, and
 * that entry differs from a function's in that it does not start with an empty frame. */
static struct span find_cold_part(const struct python_exports *exports, uintptr_t function)
{
    uint8_t window[WINDOW_SIZE];
    struct python_reader reader = *exports->reader;
    struct memory memory = {
        .window = window, .window_size = sizeof window, .fill = fill_window, .source = &reader};
    struct cfi_tables tables = {exports->unwind_index, exports->extent, exports->extent, &memory};
    struct fde entry;
    if (tables.index == 0 || !fde_find(&tables, function, &entry))
        return (struct span){0};
    struct memory_cursor next = cursor_in(exports->extent, entry.own.end + 8, &memory);
    uintptr_t start = fde_address(&next, entry.encoding);
    uint64_t size = fde_address(&next, entry.encoding & 0x0f);
    struct cfi_frame entered, rules;
    if (next.failed || !cfi_find(&tables, function, &entered) || !cfi_find(&tables, start, &rules))
        return (struct span){0};
    bool has_frame = rules.row.cfa_register != entered.row.cfa_register ||
                     rules.row.cfa.value != entered.row.cfa.value;
    return has_frame ? (struct span){start, start + size} : (struct span){0};
}

static uint64_t offset_of(const struct python_interpreter *python,
                          const struct python_reader *reader, uint8_t field)
{
    return python->layout->minor >= 13 ? python_read_word(reader, python->runtime.start + field)
                                       : field;
}

static bool is_ordinary_build(const struct python_interpreter *python,
                              const struct python_exports *exports)
{
    if (python->layout->minor < 13)
        return !has(exports, "_Py_ForgetReference");
    uint8_t head[PYTHON_FREE_THREADED + 8];
    return python_read(exports->reader, python->runtime.start, head, sizeof head) &&
           memcmp(head, "xdebugpy", 8) == 0 && python_word_at(head, PYTHON_FREE_THREADED) == 0;
}

enum python_support python_identify(struct python_interpreter *python,
                                    const struct python_exports *exports)
{
    struct span evaluator = python_exports_find(exports, PYTHON_EVALUATOR);
    if (evaluator.start == 0)
        return PYTHON_ABSENT;
    uint32_t version = find_version(exports);
    *python = (struct python_interpreter){.version = version,
                                          .layout = python_layout_of(version >> 16 & 0xff),
                                          .extent = exports->extent,
                                          .data = exports->data,
                                          .runtime = python_exports_find(exports, "_PyRuntime"),
                                          .evaluator = {evaluator}};
    const struct python_layout *layout = python->layout;
    if (layout == NULL || version >> 24 != 3 || (version >> 4 & 0xf) < CANDIDATE_RELEASE)
        return PYTHON_OTHER_VERSION;
    if (python->runtime.start == 0 || !is_ordinary_build(python, exports))
        return PYTHON_OTHER_BUILD;

    const struct python_reader *reader = exports->reader;
    python->evaluator[1] = find_cold_part(exports, evaluator.start);
    python->finalizing = python->runtime.start + offset_of(python, reader, layout->finalizing);
    python->first_interpreter =
        python->runtime.start + offset_of(python, reader, layout->first_interpreter);
    python->next_interpreter = offset_of(python, reader, layout->next_interpreter);
    python->first_thread = offset_of(python, reader, layout->first_thread);
    return span_holds(python->runtime, python->finalizing, 8) ? PYTHON_SUPPORTED
                                                              : PYTHON_OTHER_BUILD;
}

void python_visit_threads(const struct python_interpreter *python,
                          const struct python_reader *reader,
                          bool (*visit)(void *context, uintptr_t state, uintptr_t handle),
                          void *context)
{
    const struct python_layout *layout = python->layout;
    int left = MOST_STATES;
    for (uintptr_t one = python_read_word(reader, python->first_interpreter);
         one != 0 && left-- > 0; one = python_read_word(reader, one + python->next_interpreter)) {
        uint8_t copy[UINT8_MAX + 8];
        for (uintptr_t state = python_read_word(reader, one + python->first_thread);
             state != 0 && left-- > 0 && python_read(reader, state, copy, layout->thread_id + 8U);
             state = python_word_at(copy, layout->next_thread))
            if (visit(context, state, python_word_at(copy, layout->thread_id)))
                return;
    }
}
