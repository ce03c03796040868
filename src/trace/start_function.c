#include "trace/start_function.h"

#include <string.h>

#include "base/text.h"

#define DISPUTED UINT32_MAX

/* Whether the function itself is a closure, rather than a template that was given one. */
static bool is_closure(const char *name)
{
    static const char *const marks[] = {"{lambda", "{{closure}}", "{closure",
                                        "$_",      "operator()",  NULL};
    int depth = 0;
    for (const char *at = name; *at != '\0'; at++) {
        depth += (*at == '<') - (*at == '>');
        if (depth == 0 && text_starts_with_any(at, marks))
            return at == name || *at != 'o';
    }
    return false;
}

/* Without debug information, a lambda inlined into std::thread's runner shows only in its type. */
static uint32_t inlined_lambda(struct start_finder *finder, const char *name)
{
    static const char before[] = "std::thread::_State_impl<std::thread::_Invoker<std::tuple<";
    const char *end = strrchr(name, '}');
    if (strncmp(name, before, sizeof before - 1) != 0 || end == NULL)
        return 0;
    name += sizeof before - 1;
    return intern_add(finder->texts, name, end + 1 - name);
}

static uint64_t entry_of(struct start_finder *finder, uint32_t stack)
{
    struct trace_frame frames[TRACE_FRAME_LIMIT];
    size_t count = trace_stack_frames(finder->trace, stack, frames, COUNT_OF(frames));
    if (count == 0 || count == COUNT_OF(frames) ||
        strcmp(frames[count - 1].function, "[truncated]") == 0)
        return 0;
    uint64_t closure = 0;
    while (count-- > 0) {
        const char *name = frames[count].function;
        if (trace_frame_is_runtime(&frames[count]))
            closure = closure ? closure : inlined_lambda(finder, name);
        else if (is_closure(name))
            closure = closure ? closure : intern_add_text(finder->texts, name);
        else
            return closure << 32 | intern_add_text(finder->texts, name);
    }
    return closure << 32;
}

void start_finder_add_row(struct start_finder *finder, uint32_t start_stack)
{
    struct trace_frame frames[TRACE_FRAME_LIMIT];
    size_t count = trace_stack_frames(finder->trace, start_stack, frames, COUNT_OF(frames));
    size_t routine = 0;
    while (routine + 1 < count && frames[routine].inlined)
        routine++;
    struct start_evidence evidence = {.wanted = true};
    if (count > 0) {
        evidence.routine = intern_add_text(finder->texts, frames[routine].function);
        evidence.wanted = trace_frame_is_runtime(&frames[routine]);
    }
    VEC_PUSH(&finder->rows, evidence);
}

void start_finder_weigh(struct start_finder *finder, struct start_evidence *evidence,
                        uint32_t stack)
{
    if (stack == evidence->last_stack)
        return;
    evidence->last_stack = stack;
    struct map_entry *entry = map_find(&finder->entries, stack);
    if (entry == NULL) {
        entry = map_insert(&finder->entries, stack);
        entry->value = entry_of(finder, stack);
    }
    uint32_t closure = entry->value >> 32;
    uint32_t function = (uint32_t)entry->value;
    if (closure != 0) {
        evidence->mixed |= evidence->closure != 0 && function != evidence->function;
        evidence->closure = closure;
        evidence->function = function;
    } else if (function != 0 && evidence->closure == 0) {
        /* A majority vote: destructors of thread-local objects run outside the function. */
        if (evidence->votes == 0)
            evidence->function = function;
        evidence->votes += function == evidence->function ? 1 : -1;
    }
}

/* Threads made at one place in the code are siblings. */
static uint64_t siblings_of(const struct trace_thread *thread,
                            const struct start_evidence *evidence)
{
    return (uint64_t)thread->creation_stack << 32 | evidence->routine;
}

/* Settles `function` for each row that has evidence, and notes what siblings agree on. */
static void decide(struct start_finder *finder, const struct trace_table *table, struct map *agreed)
{
    struct map mixed = {0};
    for (size_t row = 0; row < finder->rows.count; row++) {
        const struct start_evidence *evidence = &finder->rows.items[row];
        if (evidence->closure != 0 && (evidence->mixed || evidence->function == 0))
            map_insert(&mixed, siblings_of(&table->threads.items[row], evidence))->value =
                evidence->closure;
    }
    for (size_t row = 0; row < finder->rows.count; row++) {
        struct start_evidence *evidence = &finder->rows.items[row];
        uint64_t siblings = siblings_of(&table->threads.items[row], evidence);
        const struct map_entry *shared = map_find(&mixed, siblings);
        if (evidence->closure != 0 && (evidence->mixed || evidence->function == 0 ||
                                       (shared != NULL && shared->value == evidence->closure)))
            evidence->function = evidence->closure;
        if (evidence->function == 0 || table->threads.items[row].creation_stack == TRACE_NO_STACK)
            continue;
        struct map_entry *entry = map_insert(agreed, siblings);
        entry->value =
            entry->value == 0 || entry->value == evidence->function ? evidence->function : DISPUTED;
    }
    map_free(&mixed);
}

void start_finder_finish(struct start_finder *finder, struct trace_table *table)
{
    struct map agreed = {0};
    decide(finder, table, &agreed);
    for (size_t row = 0; row < finder->rows.count; row++) {
        struct trace_thread *thread = &table->threads.items[row];
        const struct start_evidence *evidence = &finder->rows.items[row];
        const struct map_entry *siblings = map_find(&agreed, siblings_of(thread, evidence));
        uint32_t name = evidence->function;
        if (name == 0)
            name = siblings && siblings->value != DISPUTED ? siblings->value : evidence->routine;
        if (thread->tid == thread->pid && !thread->is_fiber && evidence->routine == 0)
            name = intern_add_text(finder->texts, "main");
        if (name == 0)
            name = intern_add_text(finder->texts, "[unknown]");
        thread->start_function = intern_data(finder->texts, name);
    }
    map_free(&agreed);
    map_free(&finder->entries);
    VEC_FREE(&finder->rows);
}
