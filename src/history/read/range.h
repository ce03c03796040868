/* range.h: the times that users type, as times of a history. Not signal-safe.
 *
 * A history's times count from the recording's start, on a clock that never jumps and that stands
 * still during a suspend. The wall clock only gives them names.
 */
#ifndef SONDE_HISTORY_READ_RANGE_H
#define SONDE_HISTORY_READ_RANGE_H

#include "base/text.h"
#include "history/file/history_file.h"

struct history_range {
    int64_t from_ns, to_ns;
};

/* As typed: "90s" from the start, "-10m" before the end, "14:03[:10]" on the local clock, or RFC
 * 3339. NULL or "" is that end of the history. */
struct range_text {
    const char *from, *to;
};

static inline bool range_text_is_set(struct range_text text)
{
    return text.from != NULL || text.to != NULL;
}

struct history_range history_whole_range(const struct history *history);

/* A range that reaches past the history is cut, with a warning. One that is mistyped, reversed or
 * wholly outside is an error. Each message gives the range that exists. */
bool history_parse_range(const struct history *history, struct range_text text,
                         struct history_range *range, struct warnings *warnings, struct error *err);

/* The range that can be answered. In time of full detail an end goes to the nearest step, so that
 * adjacent ranges stay adjacent, or with `is_timed` stays where it is. In coarser time, and where
 * nothing would be left, the range is widened. */
struct history_range history_fit_range(const struct history *history, struct history_range range,
                                       bool is_timed);

/* What the wall clock read. */
int64_t history_unix_ns(const struct history *history, int64_t at_ns);

/* "12.5s", which reads back as the same tick. */
struct short_text range_time_text(int64_t at_ns);

/* "14:03:10", on the local clock. */
struct short_text history_clock_text(const struct history *history, int64_t at_ns);

/* Appends "10s..12.5s (2026-03-01 14:03:10 to 14:03:12)". */
void history_put_range(struct buffer *out, const struct history *history,
                       struct history_range range);

/* For a server, whose local clock may be another: writes a time of day as RFC 3339, taking the
 * latest start that is not in the future. Other text is copied. Release both with free(). */
void range_text_for_server(struct range_text text, char **from, char **to);

#endif
