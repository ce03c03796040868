/* folded.h: what the reader and the writer of folded stacks agree on. Private to them; not
 * signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_FOLDED_H
#define SONDE_PROFILE_FORMATS_FOLDED_H

#include <stdbool.h>
#include <stddef.h>

/* A text that starts so is folded stacks, whatever else it resembles. */
#define FOLDED_ESCAPE "\\x"
enum { FOLDED_ESCAPE_LENGTH = 4 };

/* If `text` starts with a character spelled as \xNN for each byte, stores that with a zero after it
 * and returns its length; else 0. A letter or digit counts only at the start of a name, so that a
 * path such as bin\x64 stays as it is. */
size_t folded_unescape(const char *text, bool starts_name, char character[static 5]);

/* Whether a whole stack is rather the start of a message, such as "error code:". */
bool folded_is_key_of_value(const char *stack);

/* The space before the whole number that ends `stack`, or NULL. If every line has one, and a single
 * space after it, they may be lines of two counts. */
const char *folded_find_number(const char *stack);

#endif
