/* text.h: compares text, keeps other people's harmless where it is shown, and spells quantities.
 * Not signal-safe. */
#ifndef SONDE_BASE_TEXT_H
#define SONDE_BASE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

bool text_starts_with(const char *text, const char *prefix);

/* Each list ends with NULL. */
bool text_starts_with_any(const char *text, const char *const *prefixes);
bool text_is_one_of(const char *text, const char *const *choices);

/* The length of the valid UTF-8 character that starts `text`, or 0. */
size_t text_character_length(const char *text);

/* The length of the byte-order mark that starts `text`, or 0. */
size_t text_mark_length(const char *text);

/* Whether the valid character that starts `text` is a control, or one of the two that XML also
 * forbids: U+FFFE and U+FFFF. */
bool text_is_control(const char *text);

/* Each appends `text` as valid UTF-8, with stray bytes written as \xNN. */
void text_put_utf8(struct buffer *out, const char *text);
/* Control characters, newline included, become \xNN too: for terminals and headers. */
void text_put_printable(struct buffer *out, const char *text);
/* Printable, with the characters of HTML and SVG markup as entities. */
void text_put_markup(struct buffer *out, const char *text);
/* Printable, and quoted where a shell would need it: for commands that we suggest. */
void text_put_shell_word(struct buffer *out, const char *text);

/* A short string returned by value: printf("%s", text_bytes(n).text). */
struct short_text {
    char text[32];
};

/* "512 B", "1.50 KiB", "23.4 MiB". */
struct short_text text_bytes(int64_t bytes);
/* "800 ns", "1.25 ms", "12.0 s". */
struct short_text text_duration(int64_t nanoseconds);

#endif
