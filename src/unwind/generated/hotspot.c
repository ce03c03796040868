/* Steps through HotSpot's frames. Signal-safe. */
#include "unwind/generated/hotspot.h"

#include "arch/generated.h"

enum {
    FREE_SEGMENT = 0xff,
    MOST_HOPS = 4096,
    LARGEST_FRAME_WORDS = 1 << 17,
    LARGEST_STUB_FRAME = 4096,
    WORD = sizeof(uint64_t),
};

/* The JVM enlarges a heap before its map of segments. */
static uintptr_t read_end(struct generated_walk *walk, const struct hotspot_heap *heap)
{
    const struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    uintptr_t end = hotspot_get(walk, heap->header + jvm->heap_memory.place, jvm->space_high);
    uintptr_t map_end = hotspot_get(walk, heap->header + jvm->heap_segments.place, jvm->space_high);
    if (!span_holds(heap->reserved, end, 0) || map_end < heap->segments)
        return heap->end;
    uintptr_t mapped = heap->reserved.start + ((map_end - heap->segments) << heap->shift);
    return end < mapped ? end : mapped;
}

static struct hotspot_heap *find_heap(struct generated_walk *walk, uintptr_t address)
{
    struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    for (size_t i = 0; i < sizeof jvm->code / sizeof *jvm->code; i++) {
        struct hotspot_heap *heap = &jvm->code[i];
        if (!span_holds(heap->reserved, address, 1))
            continue;
        if (address >= heap->end)
            heap->end = read_end(walk, heap);
        return address < heap->end ? heap : NULL;
    }
    return NULL;
}

/* Each segment's byte says how far to go back towards the start of its block. */
static bool find_blob(struct generated_walk *walk, uintptr_t address, struct hotspot_blob *blob)
{
    const struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    const struct hotspot_heap *heap = find_heap(walk, address);
    if (heap == NULL)
        return false;
    uint64_t segment = (address - heap->reserved.start) >> heap->shift;
    if (walk->is_own)
        walk->in_place = (struct span){heap->segments, heap->segments + segment + 1};
    for (int left = MOST_HOPS;; left--) {
        uint64_t back = reader_number(walk, heap->segments + segment, 1);
        if (back == 0)
            break;
        if (back == FREE_SEGMENT || back > segment || left == 0)
            return false;
        segment -= back;
    }
    if (walk->is_own)
        walk->in_place = (struct span){heap->reserved.start, heap->end};
    uintptr_t block = heap->reserved.start + (segment << heap->shift);
    blob->header = block + jvm->block_size;
    blob->code.start = jvm->code_begin.size != 0
                           ? hotspot_get(walk, blob->header, jvm->code_begin)
                           : blob->header + hotspot_get(walk, blob->header, jvm->code_offset);
    blob->code.end = blob->header + hotspot_get(walk, blob->header, jvm->blob_size);
    return hotspot_get(walk, block, jvm->block_used) != 0 && span_holds(blob->code, address, 1);
}

static bool is_interpreter(struct generated_walk *walk, uintptr_t address)
{
    struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    if (jvm->interpreter_end == 0) {
        uintptr_t queue = hotspot_get(walk, 0, jvm->interpreter);
        uintptr_t start = hotspot_get(walk, queue, jvm->queue_start);
        jvm->interpreter_start = start;
        jvm->interpreter_end = start != 0 ? start + hotspot_get(walk, queue, jvm->queue_size) : 0;
    }
    return address < jvm->interpreter_end && address >= jvm->interpreter_start;
}

/* The interpreter pushes its return addresses itself, so no call precedes them. */
static bool is_return_to_java(struct generated_walk *walk, uintptr_t pc)
{
    uint8_t code[ARCH_CALL_SIZE];
    return find_heap(walk, pc) != NULL &&
           (is_interpreter(walk, pc) || (reader_bytes(walk, pc - sizeof code, code, sizeof code) &&
                                         arch_follows_call(code + sizeof code)));
}

static uint64_t name_interpreted(struct generated_walk *walk, struct unwind *unwind)
{
    const uint64_t *value = unwind->registers.value;
    bool is_java_8 = walk->runtimes->hotspot.heaps.size == 0;
    uintptr_t slot = value[ARCH_FP] + (is_java_8 ? ARCH_HOTSPOT_8_BYTECODE : ARCH_HOTSPOT_BYTECODE);
    if (!reader_has_fp(unwind) || slot < value[ARCH_SP])
        return 0;
    /* The frame has it only during calls. */
    bool is_in_register =
        unwind->is_exact && unwind->registers.known & ARCH_BIT(ARCH_HOTSPOT_BYTECODE_REGISTER);
    return hotspot_name_interpreted(
        walk, reader_stack_word(unwind, value[ARCH_FP] + ARCH_HOTSPOT_METHOD),
        is_in_register ? value[ARCH_HOTSPOT_BYTECODE_REGISTER] : reader_stack_word(unwind, slot));
}

/* It has made room for its variables below a compiled caller's frame. */
static enum unwind_crossing leave_interpreted(struct generated_walk *walk, struct unwind *unwind)
{
    uint64_t *value = unwind->registers.value;
    uint64_t caller_sp = reader_stack_word(unwind, value[ARCH_FP] + ARCH_HOTSPOT_CALLER_SP);
    if (reader_follow_record(unwind, value[ARCH_FP]) == UNWIND_LOST ||
        find_heap(walk, value[ARCH_PC]) == NULL)
        return UNWIND_LOST;
    if (caller_sp - value[ARCH_SP] < (uint64_t)LARGEST_FRAME_WORDS * WORD)
        value[ARCH_SP] = caller_sp;
    return UNWIND_CROSSED;
}

/* At the start of an interpreted method, before its frame is whole. */
static enum unwind_crossing leave_entry(struct generated_walk *walk, struct unwind *unwind)
{
    const uint64_t *value = unwind->registers.value;
    uint64_t sp = value[ARCH_SP], caller_sp = value[ARCH_HOTSPOT_CALLER_SP_REGISTER];
    if (reader_has_fp(unwind) && value[ARCH_FP] + ARCH_HOTSPOT_CALLER_SP >= sp &&
        value[ARCH_FP] + ARCH_HOTSPOT_BYTECODE < sp)
        return leave_interpreted(walk, unwind);
    if (caller_sp - sp >= LARGEST_STUB_FRAME)
        caller_sp = value[ARCH_HOTSPOT_20_CALLER_SP_REGISTER];
    uint64_t pc = reader_fresh_return(unwind);
    if (!is_return_to_java(walk, pc))
        pc = value[ARCH_HOTSPOT_RETURN_REGISTER];
    if (!is_return_to_java(walk, pc) || caller_sp - sp >= LARGEST_STUB_FRAME)
        return UNWIND_LOST;
    reader_go_to(unwind, pc, caller_sp, value[ARCH_FP]);
    return UNWIND_CROSSED;
}

static enum arch_frame_state frame_state(struct generated_walk *walk,
                                         const struct hotspot_blob *blob, uintptr_t pc)
{
    const struct hotspot_layout *jvm = &walk->runtimes->hotspot;
    uint8_t code[ARCH_HOTSPOT_CODE_BEFORE + ARCH_HOTSPOT_CODE_AFTER];
    if (!reader_bytes(walk, pc - ARCH_HOTSPOT_CODE_BEFORE, code, sizeof code))
        return ARCH_FRAME_WHOLE;
    uint64_t done = pc - blob->code.start;
    int16_t complete = (int16_t)hotspot_get(walk, blob->header, jvm->frame_complete);
    int prologue_size = done < ARCH_HOTSPOT_CODE_BEFORE ? (int)done : ARCH_HOTSPOT_CODE_BEFORE;
    return arch_hotspot_frame_state(code + ARCH_HOTSPOT_CODE_BEFORE,
                                    (int64_t)done < complete ? prologue_size : -1);
}

static enum unwind_crossing leave_compiled(struct generated_walk *walk, struct unwind *unwind,
                                           const struct hotspot_blob *blob, uint64_t words)
{
    const uint64_t *value = unwind->registers.value;
    enum arch_frame_state state =
        unwind->is_exact ? frame_state(walk, blob, value[ARCH_PC]) : ARCH_FRAME_WHOLE;
    bool has_saved_fp = state == ARCH_FRAME_WHOLE || state == ARCH_FRAME_RECORD;
    words = state == ARCH_FRAME_NONE     ? READER_CALL_BYTES / WORD
            : state == ARCH_FRAME_RECORD ? ARCH_RECORD_WORDS
                                         : words;
    uint64_t sp = value[ARCH_SP] + words * WORD, record = sp - (uint64_t)ARCH_RECORD_WORDS * WORD;
    uint64_t pc =
        ARCH_HAS_LINK_REGISTER && !has_saved_fp
            ? reader_fresh_return(unwind)
            : arch_strip(reader_stack_word(unwind, record + (uint64_t)ARCH_RECORD_PC * WORD));
    if (find_heap(walk, pc) == NULL || (unwind->is_exact && !is_return_to_java(walk, pc)))
        return UNWIND_LOST;
    reader_go_to(unwind, pc, sp,
                 has_saved_fp ? reader_stack_word(unwind, record + (uint64_t)ARCH_RECORD_FP * WORD)
                              : value[ARCH_FP]);
    return UNWIND_CROSSED;
}

/* A stub that has made a frame record, or a call, still has an address in the link register. */
static bool is_link_saved(struct generated_walk *walk, struct unwind *unwind,
                          const struct hotspot_blob *blob, uint64_t link)
{
    const uint64_t *value = unwind->registers.value;
    uint64_t saved = reader_stack_word(unwind, value[ARCH_FP] + (uint64_t)ARCH_RECORD_PC * WORD);
    /* The interpreter's own frame may return to the same place. */
    bool is_callers =
        value[ARCH_FP] + ARCH_HOTSPOT_BYTECODE >= value[ARCH_SP] && is_interpreter(walk, link);
    return span_holds(blob->code, link, 0) ||
           (reader_has_fp(unwind) && arch_strip(saved) == link && !is_callers);
}

/* A stub that states no size has no frame, or keeps a frame pointer. */
static enum unwind_crossing leave_stub(struct generated_walk *walk, struct unwind *unwind,
                                       const struct hotspot_blob *blob)
{
    const uint64_t *value = unwind->registers.value;
    uint64_t top = unwind->is_exact ? reader_fresh_return(unwind) : 0;
    if (is_return_to_java(walk, top) &&
        !(ARCH_HAS_LINK_REGISTER && is_link_saved(walk, unwind, blob, top))) {
        reader_go_to(unwind, top, value[ARCH_SP] + READER_CALL_BYTES, value[ARCH_FP]);
        return UNWIND_CROSSED;
    }
    return reader_has_fp(unwind) && value[ARCH_FP] - value[ARCH_SP] < LARGEST_STUB_FRAME
               ? reader_follow_record(unwind, value[ARCH_FP])
               : UNWIND_LOST;
}

enum unwind_crossing hotspot_cross(struct generated_walk *walk, struct unwind *unwind,
                                   uintptr_t address)
{
    bool interprets = is_interpreter(walk, address);
    uint64_t id = interprets ? name_interpreted(walk, unwind) : 0;
    if (id != 0) {
        reader_add_frame(unwind, id);
        return leave_interpreted(walk, unwind);
    }
    uint64_t entered = unwind->registers.value[ARCH_HOTSPOT_METHOD_REGISTER];
    if (interprets && unwind->is_exact && (id = hotspot_name_interpreted(walk, entered, 0)) != 0) {
        reader_add_frame(unwind, id);
        return leave_entry(walk, unwind);
    }
    struct hotspot_blob blob;
    if (!find_blob(walk, address, &blob) ||
        (id = hotspot_name_code(walk, &blob, address, !unwind->is_exact)) == 0)
        return UNWIND_DECLINED;
    reader_add_frame(unwind, id);
    uint64_t words = hotspot_get(walk, blob.header, walk->runtimes->hotspot.frame_words);
    if (interprets)
        return UNWIND_LOST;
    return words > 0 && words < LARGEST_FRAME_WORDS ? leave_compiled(walk, unwind, &blob, words)
                                                    : leave_stub(walk, unwind, &blob);
}
