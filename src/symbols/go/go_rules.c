/* Go's tables give the size of the frame at each instruction. A frame begins with a frame record,
 * or ends with the link register, and no other register outlives a call. */
#include "symbols/go/go_rules.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), LARGEST_FRAME = 1 << 30 };

static bool is_named(struct go_text name, const char *text)
{
    return name.size == strlen(text) && memcmp(name.data, text, name.size) == 0;
}

/* These leave a goroutine for good: it may by now run on another thread, or have moved. */
static bool leaves_goroutine(struct go_text name)
{
    return is_named(name, "runtime.mcall") || is_named(name, "runtime.morestack");
}

/* The runtime makes up the calls of these, so what they return to follows no call. */
static bool is_injected(struct go_text name)
{
    return is_named(name, "runtime.asyncPreempt") || is_named(name, "runtime.sigpanic") ||
           is_named(name, "runtime.cgocallback");
}

static struct cfi_rule in_record(int word)
{
    return (struct cfi_rule){(word - ARCH_RECORD_WORDS) * WORD, CFI_AT_OFFSET};
}

/* An injected call has first pushed the link register of what it interrupted. */
static void set_link_rules(struct cfi_frame *frame, int32_t size)
{
    struct cfi_row *row = &frame->row;
    int32_t pushed = frame->is_signal_frame ? 2 * WORD : 0;
    row->cfa.value = size + pushed;
    row->rules[ARCH_PC] = size > 0 ? (struct cfi_rule){-row->cfa.value, CFI_AT_OFFSET}
                                   : (struct cfi_rule){ARCH_LR, CFI_IN_REGISTER};
    if (pushed != 0)
        row->rules[ARCH_LR] = (struct cfi_rule){-pushed, CFI_AT_OFFSET};
}

bool go_find_rules(const struct go_tables *tables, uint64_t address, struct cfi_frame *frame)
{
    struct go_function function;
    struct go_run run, entry;
    if (!go_function_find(tables, address, &function) ||
        !go_run_find(tables, &function, function.sp_table, address, &run) ||
        !go_run_find(tables, &function, function.sp_table, function.start, &entry) ||
        run.value < 0 || run.value > LARGEST_FRAME)
        return false;
    struct go_text name = go_function_name(tables, &function);
    bool has_frame =
        go_run_find(tables, &function, function.sp_table, entry.end, &(struct go_run){0});
    frame->is_signal_frame = is_injected(name);
    bool switches_stacks = (function.flags & GO_WRITES_SP) && !frame->is_signal_frame;

    struct cfi_row *row = &frame->row;
    *row = (struct cfi_row){.cfa = {run.value + WORD, CFI_IS_OFFSET}, .cfa_register = ARCH_SP};
    for (int number = 0; number < ARCH_REGISTER_COUNT; number++)
        row->rules[number].kind = number == ARCH_SP || number == ARCH_FP ? CFI_SAME : CFI_UNDEFINED;
    if ((function.flags & GO_STARTS_STACK) || leaves_goroutine(name) ||
        (switches_stacks && !has_frame))
        return true;

    bool has_fp = run.value > 0 && address - entry.end >= ARCH_GO_PROLOGUE_SIZE &&
                  run.end - address > ARCH_GO_EPILOGUE_SIZE;
    if (ARCH_HAS_LINK_REGISTER) {
        set_link_rules(frame, (int32_t)run.value);
        if (!(function.flags & GO_WRITES_SP) || is_named(name, "runtime.asyncPreempt"))
            return true;
        if (has_fp) { /* It points just below the frame. */
            row->cfa_register = ARCH_FP;
            row->cfa.value += WORD;
            row->rules[ARCH_SP].kind = CFI_IS_OFFSET;
        }
        /* In the others the frame pointer changes stacks too, so nothing leads back. */
        return is_named(name, "runtime.walltime") || is_named(name, "runtime.nanotime1");
    }
    row->rules[ARCH_PC] = in_record(ARCH_RECORD_PC);
    /* Until Go 1.21 the frame was made first, and the next instruction saved the frame pointer. */
    bool is_yet_to_save = address == entry.end && (run.value > WORD || !tables->has_start_lines);
    if (run.value > 0 && !is_yet_to_save)
        row->rules[ARCH_FP] = in_record(ARCH_RECORD_FP);
    if (switches_stacks && has_fp) {
        row->cfa_register = ARCH_FP;
        row->cfa.value = ARCH_RECORD_WORDS * WORD;
        /* Said outright, since a cached step refuses a stack that lies just below this one. */
        row->rules[ARCH_SP].kind = CFI_IS_OFFSET;
    }
    return true;
}
