/* reader.h: what the readers of all runtimes share. What cannot be read is 0, or empty.
 * Signal-safe. */
#ifndef SONDE_UNWIND_GENERATED_READER_H
#define SONDE_UNWIND_GENERATED_READER_H

#include "unwind/generated/generated.h"

/* Readies a walk that its host has begun. */
void reader_start(struct generated_walk *walk);

/* A number of 1 to 8 bytes. */
uint64_t reader_number(struct generated_walk *walk, uintptr_t address, size_t size);

static inline uint64_t reader_word(struct generated_walk *walk, uintptr_t address)
{
    return reader_number(walk, address, sizeof(uint64_t));
}

/* False unless all could be read. */
bool reader_bytes(struct generated_walk *walk, uintptr_t address, void *out, size_t size);

/* Whether the string at `address` is these `length` bytes. */
bool reader_text_is(struct generated_walk *walk, uintptr_t address, const char *text,
                    size_t length);

/* Each appends. The second stops at a NUL, or after `limit` bytes. */
void generated_text_add(struct generated_text *text, const char *added, size_t length);
void generated_text_read(struct generated_text *text, struct generated_walk *walk,
                         uintptr_t address, size_t limit);

static inline uint64_t reader_mix(uint64_t hash, uint64_t word)
{
    __extension__ unsigned __int128 product =
        (unsigned __int128)(hash ^ word ^ UINT64_C(0x2545f4914f6cdd1d)) *
        UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t reader_id(uint64_t hash)
{
    return (hash & UNWIND_ADDRESS_MASK) | GENERATED_ID_BIT;
}

/* Tables of GENERATED_MEMOS entries. `key` is a hash, and 0 is no value. */
uint64_t memo_find(const struct generated_memo *table, uint64_t key);
void memo_set(struct generated_memo *table, uint64_t key, uint64_t value);

/* A key for `recent` that holds for about a millisecond, which is less than a runtime takes to
 * free something and put another in its place. */
static inline uint64_t reader_recent_key(const struct generated_walk *walk, uint64_t hash)
{
    return reader_mix(hash, (uint64_t)walk->now_ns >> 20);
}

/* Appends a frame that is sure, and with it those before. */
static inline void reader_add_frame(struct unwind *unwind, uint64_t frame)
{
    unwind->frames[unwind->count++] = frame;
    unwind->sure_count = unwind->count;
}

/* Moves the walk to a caller, of which only these registers are known. */
void reader_go_to(struct unwind *unwind, uint64_t pc, uint64_t sp, uint64_t fp);

/* Whether the frame pointer is known, and could be that of the current frame. */
bool reader_has_fp(const struct unwind *unwind);

/* A word of the stack that is being walked. */
static inline uint64_t reader_stack_word(struct unwind *unwind, uintptr_t address)
{
    uint64_t word = 0;
    return memory_read(&unwind->memory, address, &word) ? word : 0;
}

/* The return address of a function that has not moved it since its call, or 0. The caller's stack
 * starts READER_CALL_BYTES above the stack pointer. */
uint64_t reader_fresh_return(struct unwind *unwind);
enum { READER_CALL_BYTES = ARCH_HAS_LINK_REGISTER ? 0 : sizeof(uint64_t) };

/* Moves to the caller by the frame record at `record`. */
enum unwind_crossing reader_follow_record(struct unwind *unwind, uintptr_t record);

#endif
