#include "collector/output/crashes.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/shown_stack.h"

/* The report has one screen; the thread dump has the whole stack. */
enum {
    MOST_CALLS_SHOWN = 10,
    LONGEST_NAME = 80,
    LONGEST_CYCLE = 8,
    DEEPEST_ABORT = 32,
    MOST_UNTOLD_SHOWN = 3
};

#define CALLED_BY " ← "

typedef VEC(const struct symbol_frame *) call_list;

static const char *fault_meaning(const struct wire_crash *record)
{
    static const struct {
        int signal, code;
        const char *meaning;
    } meanings[] = {
        {SIGSEGV, SEGV_MAPERR, "not mapped"},
        {SIGSEGV, SEGV_ACCERR, "access not allowed"},
        {SIGBUS, BUS_ADRALN, "misaligned"},
        {SIGBUS, BUS_ADRERR, "no page behind it, as past the end of a mapped file"},
        {SIGFPE, FPE_INTDIV, "integer division by zero, or its overflow"},
        {SIGILL, ILL_ILLOPN, "an illegal instruction, or a trap that the compiler put there"},
    };
    if (record->flags & WIRE_CRASH_OVERFLOW)
        return "stack overflow";
    if (record->flags & WIRE_CRASH_BAD_JUMP)
        return "a call or a return to where there is no code";
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].signal == record->signal && meanings[i].code == record->code)
            return meanings[i].meaning;
    return NULL;
}

void crashes_put_cause(const struct process_crash *crash, struct buffer *out)
{
    const struct wire_crash *record = &crash->record;
    buffer_printf(out, "SIG%s", sigabbrev_np(record->signal));
    if (record->code == SI_KERNEL) {
        buffer_puts(out, " (the kernel names no address, as for a pointer that is garbage)");
    } else if (record->code > 0) {
        buffer_printf(out, " at address 0x%" PRIx64, record->address);
        if (fault_meaning(record) != NULL)
            buffer_printf(out, " (%s)", fault_meaning(record));
    } else if (crash->was_raised) {
        buffer_printf(out, " (which it raised itself%s)",
                      crash->follows_child ? ", after a child died of the same" : "");
    } else if (record->sender > 0) {
        buffer_printf(out, " (sent by pid %d, so this code is not at fault)", record->sender);
    } else {
        buffer_puts(out, " (sent from outside, so this code is not at fault)");
    }
}

/* Between these and the signal there is only the runtime's way of ending the process. */
static bool is_abort(const char *name)
{
    static const char *const names[] = {
        "raise",      "kill",           "abort",           "__assert_fail", "__stack_chk_fail",
        "__chk_fail", "std::terminate", "malloc_printerr", "__cxa_throw",   "__cxa_rethrow",
        NULL,
    };
    name += text_starts_with(name, "__GI_") ? strlen("__GI_") : 0;
    return text_is_one_of(name, names) || text_starts_with(name, "core::panicking::") ||
           text_starts_with(name, "std::panicking::");
}

/* Where to begin. The program's own function, such as a handler, is never passed over. */
static size_t find_abort(const call_list *calls)
{
    size_t found = 0;
    for (size_t i = 0; i < calls->count && i < DEEPEST_ABORT; i++) {
        const char *name = calls->items[i]->name;
        if (is_abort(name))
            found = i;
        else if (found != 0 && name[0] != '_' && strstr(name, ".so") == NULL &&
                 !text_starts_with(name, "std::") && !text_starts_with(name, "rust_") &&
                 !text_starts_with(name, "panic_abort::"))
            break;
    }
    return found;
}

static bool are_same(const struct symbol_frame *a, const struct symbol_frame *b)
{
    return a->line == b->line && strcmp(a->name, b->name) == 0;
}

/* How often the `period` calls from `first` on come in a row. */
static size_t count_rounds(const call_list *calls, size_t first, size_t period)
{
    size_t end = first + period;
    while (end < calls->count && are_same(calls->items[end], calls->items[end - period]))
        end++;
    return (end - first) / period;
}

static void put_call(const struct symbol_frame *call, struct buffer *out)
{
    size_t length = 0;
    while (call->name[length] != '\0' && length < LONGEST_NAME)
        length += text_character_length(call->name + length);
    buffer_put(out, call->name, length);
    buffer_puts(out, call->name[length] != '\0' ? "…" : "");
    if (call->line > 0)
        buffer_printf(out, " (%s:%d)", basename(call->file), call->line);
}

/* Returns the first that there was no room for, or their count. */
static size_t put_calls(const call_list *calls, size_t at, bool is_cut, struct buffer *out)
{
    for (size_t shown = 0; at < calls->count; at++) {
        buffer_puts(out, shown > 0 ? CALLED_BY : "");
        if (shown >= MOST_CALLS_SHOWN) {
            buffer_puts(out, "…");
            return at;
        }
        size_t period = 1;
        while (period <= LONGEST_CYCLE && count_rounds(calls, at, period) < 3)
            period++;
        size_t rounds = period <= LONGEST_CYCLE ? count_rounds(calls, at, period) : 1;
        period = rounds > 1 ? period : 1;
        buffer_puts(out, rounds > 1 ? "[" : "");
        for (size_t i = 0; i < period; i++, shown++) {
            buffer_puts(out, i > 0 ? CALLED_BY : "");
            put_call(calls->items[at + i], out);
        }
        at += rounds * period - 1;
        bool goes_on = is_cut && calls->count - at <= period + 1;
        if (rounds > 1)
            buffer_printf(out, "] %zu times%s", rounds, goes_on ? " or more" : "");
        if (strcmp(calls->items[at]->name, "main") == 0 || (rounds > 1 && goes_on))
            break;
    }
    return calls->count;
}

static void describe(struct dictionary *dictionary, const struct process_crash *crash,
                     struct buffer *out)
{
    buffer_printf(out, "%s (pid %d)", dictionary_text(dictionary, crash->process_name), crash->pid);
    if (crash->thread_name != crash->process_name)
        buffer_printf(out, ", in its thread \"%s\",",
                      dictionary_text(dictionary, crash->thread_name));
    buffer_puts(out, " died of ");
    crashes_put_cause(crash, out);
    buffer_puts(out, " in ");

    uint64_t frames[DICTIONARY_MAX_FRAMES];
    size_t depth = shown_stack(dictionary, crash->stack, true, frames);
    call_list calls = {0};
    size_t first_python = SIZE_MAX;
    for (size_t i = 0; i < depth; i++) {
        struct symbol_chain chain = dictionary_name_frame(dictionary, frames[i]);
        if (first_python == SIZE_MAX && shown_frame_is_python(dictionary, frames[i]))
            first_python = calls.count;
        for (uint32_t j = 0; j < chain.count; j++)
            VEC_PUSH(&calls, &chain.frames[j]);
    }
    size_t unshown = put_calls(&calls, crash->was_raised ? find_abort(&calls) : 0,
                               dictionary_stack_is_truncated(crash->stack), out);
    if (first_python >= unshown && first_python < calls.count) {
        buffer_puts(out, CALLED_BY);
        put_call(calls.items[first_python], out);
    }
    VEC_FREE(&calls);
}

static void describe_untold(struct dictionary *dictionary, const struct map *by_pid,
                            struct metadata *metadata)
{
    size_t count = 0;
    MAP_EACH (child, by_pid) {
        if (child->value != 0 && count++ < MOST_UNTOLD_SHOWN)
            warnings_add(&metadata->crash,
                         "a child (pid %d) of %s died of SIG%s, and Sonde did not see where: use a "
                         "core dump",
                         (int)child->key, dictionary_text(dictionary, (uint32_t)child->value),
                         sigabbrev_np((int)(child->value >> 32)));
    }
    metadata->crashed_processes += (int64_t)count;
}

void crashes_describe(struct store *store, struct metadata *metadata)
{
    store_lock(store);
    struct crash_list list = store->crashes;
    list.by_pid = (struct map){0};
    map_copy(&list.by_pid, &store->crashes.by_pid);
    store_unlock(store);
    metadata->crashed_processes = list.count;
    metadata->crashed_pid = list.has_first ? metadata->pid : 0;
    for (size_t i = 0; i < list.kept_count; i++) {
        struct buffer sentence = {0};
        describe(store->dictionary, &list.kept[i], &sentence);
        warnings_add(&metadata->crash, "%s", buffer_text(&sentence));
        buffer_free(&sentence);
    }
    describe_untold(store->dictionary, &list.by_pid, metadata);
    map_free(&list.by_pid);
}
