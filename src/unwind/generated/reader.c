/* Signal-safe. */
#include "unwind/generated/reader.h"

#include <string.h>

/* The first bounds the time that garbage can take. */
enum { COPIES_PER_WALK = 20000, LARGEST_FRAME = 1 << 20 };

static bool fill_window(const struct memory *memory, uintptr_t start)
{
    struct generated_walk *walk = memory->source;
    return start >= ARCH_SMALLEST_PAGE && walk->copies_left-- > 0 &&
           walk->host->copy(walk, start, memory->window, memory->window_size);
}

void reader_start(struct generated_walk *walk)
{
    walk->copies_left = COPIES_PER_WALK;
    walk->v8_caller_sp = walk->v8_script = walk->v8_script_id = 0;
    walk->in_place = (struct span){0};
    walk->memory = (struct memory){.window = walk->window,
                                   .window_size = sizeof walk->window,
                                   .fill = fill_window,
                                   .source = walk};
}

bool reader_bytes(struct generated_walk *walk, uintptr_t address, void *out, size_t size)
{
    if (size > 0 && span_holds(walk->in_place, address, size)) {
        memcpy(out, (const void *)address, size);
        return true;
    }
    for (size_t done = 0, part; done < size; done += part) {
        const uint8_t *bytes = memory_fetch(&walk->memory, address + done);
        if (bytes == NULL)
            return false;
        part = (size_t)(walk->window + sizeof walk->window - bytes);
        part = part < size - done ? part : size - done;
        memcpy((uint8_t *)out + done, bytes, part);
    }
    return true;
}

uint64_t reader_number(struct generated_walk *walk, uintptr_t address, size_t size)
{
    uint64_t number = 0;
    return reader_bytes(walk, address, &number, size) ? number : 0;
}

bool reader_text_is(struct generated_walk *walk, uintptr_t address, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (reader_number(walk, address + i, 1) != (uint8_t)text[i])
            return false;
    return reader_number(walk, address + length, 1) == 0;
}

void generated_text_add(struct generated_text *text, const char *added, size_t length)
{
    if (length < sizeof text->bytes - text->length) {
        memmove(text->bytes + text->length, added, length);
        text->length += length;
    }
    text->bytes[text->length] = '\0';
}

void generated_text_read(struct generated_text *text, struct generated_walk *walk,
                         uintptr_t address, size_t limit)
{
    for (size_t i = 0; i < limit && text->length + 1 < sizeof text->bytes; i++) {
        char letter = (char)reader_number(walk, address + i, 1);
        if (letter == '\0')
            break;
        generated_text_add(text, &letter, 1);
    }
}

uint64_t memo_find(const struct generated_memo *table, uint64_t key)
{
    const struct generated_memo *memo = &table[key % GENERATED_MEMOS];
    uint64_t value = atomic_load_explicit(&memo->value, memory_order_relaxed);
    uint64_t check = atomic_load_explicit(&memo->check, memory_order_relaxed);
    return check == reader_mix(key, value) ? value : 0;
}

void memo_set(struct generated_memo *table, uint64_t key, uint64_t value)
{
    struct generated_memo *memo = &table[key % GENERATED_MEMOS];
    atomic_store_explicit(&memo->value, value, memory_order_relaxed);
    atomic_store_explicit(&memo->check, reader_mix(key, value), memory_order_relaxed);
}

void reader_go_to(struct unwind *unwind, uint64_t pc, uint64_t sp, uint64_t fp)
{
    uint64_t *value = unwind->registers.value;
    value[ARCH_PC] = pc;
    value[ARCH_SP] = sp;
    value[ARCH_FP] = fp;
    unwind->registers.known = ARCH_BIT(ARCH_PC) | ARCH_BIT(ARCH_SP) | ARCH_BIT(ARCH_FP);
    unwind->is_exact = false;
}

bool reader_has_fp(const struct unwind *unwind)
{
    const uint64_t *value = unwind->registers.value;
    return unwind->registers.known & ARCH_BIT(ARCH_FP) && value[ARCH_FP] % 8 == 0 &&
           value[ARCH_FP] - value[ARCH_SP] < LARGEST_FRAME;
}

uint64_t reader_fresh_return(struct unwind *unwind)
{
    const struct registers *registers = &unwind->registers;
    if (!ARCH_HAS_LINK_REGISTER)
        return reader_stack_word(unwind, registers->value[ARCH_SP]);
    return registers->known & ARCH_BIT(ARCH_LR) ? arch_strip(registers->value[ARCH_LR]) : 0;
}

enum unwind_crossing reader_follow_record(struct unwind *unwind, uintptr_t record)
{
    uint64_t pc = arch_strip(reader_stack_word(unwind, record + ARCH_RECORD_PC * sizeof pc));
    if (pc == 0)
        return UNWIND_LOST;
    reader_go_to(unwind, pc, record + ARCH_RECORD_WORDS * sizeof pc,
                 reader_stack_word(unwind, record + ARCH_RECORD_FP * sizeof pc));
    return UNWIND_CROSSED;
}
