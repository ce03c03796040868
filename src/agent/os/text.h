/* text.h: builds and reads short strings without stdio. Signal-safe. */
#ifndef SONDE_AGENT_OS_TEXT_H
#define SONDE_AGENT_OS_TEXT_H

#include <string.h>

#include "agent/os/hash.h"
#include "agent/os/kernel.h"

/* Text in the caller's buffer, always ended by NUL. What does not fit is cut. */
struct line {
    char *text;
    size_t length, size;
};

/* An empty line in `buffer`. */
struct line line_start(char *buffer, size_t size);

/* Each appends. */
void line_add(struct line *line, const char *text);
void line_add_part(struct line *line, const char *text, size_t length);
void line_add_number(struct line *line, uint64_t number);

/* Appends `path`, after the working folder if it is relative. */
void line_add_absolute(struct line *line, const char *path);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);

/* Reads a decimal number, 0 if there is none, and moves `*text` past it and one more byte. */
uint64_t text_take_number(const char **text);

/* The length of `text`, cut to at most `limit` bytes between two UTF-8 characters. */
static inline size_t text_cut_length(const char *text, size_t limit)
{
    size_t length = strlen(text);
    if (length <= limit)
        return length;
    while (limit > 0 && ((uint8_t)text[limit] & 0xc0) == 0x80)
        limit--;
    return limit;
}

/* For text_hash. */
static inline uint64_t text_word(const char *text, size_t size)
{
    uint64_t word = 0;
    __builtin_memcpy(&word, text, size);
    return word;
}

/* A hash of `length` bytes, continuing from `seed`. */
static ALWAYS_INLINE uint64_t text_hash(uint64_t seed, const char *text, size_t length)
{
    seed += length * UINT64_C(0xc2b2ae3d27d4eb4f);
    const char *end = text + length;
    if (length >= 8) {
        for (; end - text > 8; text += 8)
            seed = hash64(seed ^ text_word(text, 8));
        return hash64(seed ^ text_word(end - 8, 8));
    }
    if (length >= 4)
        return hash64(seed ^ (text_word(text, 4) << 32 | text_word(end - 4, 4)));
    if (length > 0)
        seed ^=
            text_word(text, 1) << 16 | text_word(text + length / 2, 1) << 8 | text_word(end - 1, 1);
    return hash64(seed);
}

#endif
