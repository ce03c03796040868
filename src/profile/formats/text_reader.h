/* text_reader.h: lines of text however they were saved, and a count of those not understood.
 * Private to the readers; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_TEXT_READER_H
#define SONDE_PROFILE_FORMATS_TEXT_READER_H

#include "base/buffer.h"
#include "base/text.h"
#include "base/warnings.h"
#include "profile/profile.h"

/* Set `at`, `end`, `warnings` and `err`, and zero the rest. */
struct text_reader {
    const char *at, *end;
    struct warnings *warnings;
    struct error *err;
    char *line;  /* Without spaces around it; may be edited. NULL at the end. */
    char indent; /* The first of the spaces removed before `line`, or 0. */
    size_t indent_length;
    bool follows_blank;   /* A blank line came just before `line`. */
    bool keeps_comments;  /* Lines that start with '#' are returned too. */
    const char *start;    /* Of the first line. */
    bool is_unterminated; /* The last line read had no line break. */
    size_t number;
    size_t skipped, first_skipped;
    struct buffer storage;
};

/* Moves to the next line that is neither blank nor a '#' comment, and returns it. */
char *text_next(struct text_reader *reader);

/* A reader of the same text that keeps comments, on its first line. Free its `storage`. */
struct text_reader text_reread(const struct text_reader *reader);

/* Counts the current line as not understood. */
void text_skip(struct text_reader *reader);

/* For a format that shows signs of being cut: an error if the text also ends in mid-line, else a
 * warning. `sign` says what is missing. Returns false for the error. */
bool text_report_cut(struct text_reader *reader, const char *sign);

/* Each passes over spaces and then its item, or returns false and leaves `*at` alone. */
bool scan_text(const char **at, const char *expected);
bool scan_integer(const char **at, int64_t *value);
bool scan_hex(const char **at, uint64_t *value); /* With or without 0x. */

/* Removes spaces from the end. */
void text_trim_end(char *text);

#endif
