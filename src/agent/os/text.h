/* text.h: builds and reads short strings without stdio. Signal-safe. */
#ifndef SONDE_AGENT_OS_TEXT_H
#define SONDE_AGENT_OS_TEXT_H

#include <stddef.h>
#include <stdint.h>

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
size_t text_cut_length(const char *text, size_t limit);

/* A hash of `length` bytes, continuing from `seed`. */
uint64_t text_hash(uint64_t seed, const char *text, size_t length);

#endif
