/* Steps through V8's frames, which all keep a frame pointer. Signal-safe. */
#include "unwind/generated/v8.h"

#include <string.h>

enum {
    FRAME_TYPES = 64,
    MOST_STUBS = 12,        /* Between a leaf and its function. */
    CONTEXT_PREVIOUS = 24,  /* After its map, its length and its scope. */
    MOST_NESTED_SCOPES = 8, /* Within one function. */
};

#define CONSTANT_NAMES(name, theirs) theirs "\0"
static const char constant_names[] = EACH_V8_CONSTANT(CONSTANT_NAMES);

static bool read_constant(struct generated_walk *walk, const struct exports *object,
                          const char *names, void *value)
{
    for (; *names != '\0'; names = strchr(names, ' ') + 1) {
        uintptr_t address = exports_find(object, "v8dbg_", names);
        if (address != 0)
            return reader_bytes(walk, address, value, sizeof(int32_t));
    }
    return false;
}

enum runtime_state v8_read_layout(struct generated_walk *walk, const struct exports *object)
{
    struct v8_layout *v8 = &walk->runtimes->v8;
    if (exports_find(object, "v8dbg_", "SmiTag") == 0)
        return RUNTIME_UNSEEN;
    char *value = (char *)v8;
    for (const char *names = constant_names; *names != '\0'; names += strlen(names) + 1) {
        if (!read_constant(walk, object, names, value))
            return RUNTIME_UNREADABLE;
        value += sizeof(int32_t);
    }
    if (!read_constant(walk, object, "frametype_IrregexpFrame ", &v8->regexp_frame))
        v8->regexp_frame = -1;
    return v8->word_size == sizeof(uint64_t) ? RUNTIME_READABLE : RUNTIME_UNREADABLE;
}

/* In place of a context, a stub's frame has twice its type. 0 for any other word. */
static int32_t stub_type(uint64_t marker)
{
    return marker % 2 == 0 && marker / 2 < FRAME_TYPES ? (int32_t)(marker / 2) : 0;
}

/* Since a stack was copied, another function may have moved to that address. It would hardly have
 * this frame's context too. */
static bool owns_context(struct generated_walk *walk, uint64_t function, uint64_t context)
{
    uint64_t own = v8_field(walk, function, walk->runtimes->v8.function_context);
    for (int left = MOST_NESTED_SCOPES; left > 0 && context != own; left--)
        context = v8_field(walk, context, CONTEXT_PREVIOUS);
    return context == own;
}

static uint64_t name_frame(struct generated_walk *walk, struct unwind *unwind, uintptr_t fp)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    uint64_t context = reader_stack_word(unwind, fp + (uint64_t)v8->frame_context);
    uint64_t function = reader_stack_word(unwind, fp + (uint64_t)v8->frame_function);
    if (!v8_is_pointer(context) || !v8_is_pointer(function))
        return 0;
    uint64_t key = reader_recent_key(walk, reader_mix(reader_mix(0, function), context));
    uint64_t id = memo_find(walk->runtimes->recent, key);
    if (id != 0 && walk->host->knows(walk, id))
        return id;
    id = walk->is_late && !owns_context(walk, function, context) ? 0
                                                                 : v8_name_function(walk, function);
    memo_set(walk->runtimes->recent, key, id);
    return id;
}

/* A small number in a frame proves little, unless only stubs lie between it and a function. */
static bool leads_to_function(struct generated_walk *walk, struct unwind *unwind, uintptr_t fp)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    for (int left = MOST_STUBS; left > 0; left--) {
        uintptr_t next = reader_stack_word(unwind, fp + ARCH_RECORD_FP * sizeof fp);
        if (next <= fp)
            return false;
        fp = next;
        int32_t type = stub_type(reader_stack_word(unwind, fp + (uint64_t)v8->frame_context));
        if (type == 0 || type == v8->wasm_frame)
            return type != 0 || name_frame(walk, unwind, fp) != 0;
    }
    return false;
}

static __attribute__((noinline)) uint64_t name_regexp(struct generated_walk *walk)
{
    static const char name[] = "(regular expression)";
    struct generated_function function = {0};
    generated_text_add(&function.name, name, sizeof name - 1);
    if (!walk->host->knows(walk, reader_id(0)))
        walk->host->define_function(walk, reader_id(0), &function);
    return reader_id(0);
}

enum unwind_crossing v8_cross(struct generated_walk *walk, struct unwind *unwind, uintptr_t address,
                              bool in_module)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    uint64_t sp = unwind->registers.value[ARCH_SP], fp = unwind->registers.value[ARCH_FP];
    if (!reader_has_fp(unwind))
        return UNWIND_DECLINED;
    /* A frame that is being built has no function yet, and its time is its caller's. */
    bool is_built = fp + (uint64_t)v8->frame_function >= sp;
    int32_t type = fp + (uint64_t)v8->frame_context >= sp
                       ? stub_type(reader_stack_word(unwind, fp + (uint64_t)v8->frame_context))
                       : 0;
    uint64_t frame = is_built ? name_frame(walk, unwind, fp) : 0;
    if (frame == 0 && type == v8->wasm_frame && !in_module) {
        frame = address & UNWIND_ADDRESS_MASK;
        walk->has_addresses = true;
    } else if (frame == 0 && type == v8->regexp_frame && !in_module) {
        frame = name_regexp(walk);
    } else if (frame == 0 && ((type == 0 && is_built) ||
                              (sp != walk->v8_caller_sp && !leads_to_function(walk, unwind, fp)))) {
        return UNWIND_DECLINED;
    }
    if (frame != 0)
        reader_add_frame(unwind, frame);
    walk->v8_caller_sp = fp + ARCH_RECORD_WORDS * sizeof fp;
    return reader_follow_record(unwind, fp);
}
