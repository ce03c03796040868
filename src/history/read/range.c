#include "history/read/range.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/option.h"

#define DAY_NS (86400 * NS_PER_S)
#define LOCAL_DATE_TIME "%Y-%m-%d %H:%M:%S"

/* Unix times that fit in nanoseconds, with room for a history. */
enum { FIRST_YEAR = 70, LAST_YEAR = 300 };

struct typed_time {
    enum { TIME_OPEN, TIME_FROM_START, TIME_BEFORE_END, TIME_OF_DAY, TIME_UNIX } form;
    int64_t ns;
};

/* Units may follow each other, as in "1h30m". */
static bool parse_length(const char *text, int64_t *ns)
{
    *ns = 0;
    do {
        size_t digits = strspn(text, "0123456789.");
        size_t length = digits + strcspn(text + digits, "0123456789.");
        bool is_days = length == digits + 1 && text[digits] == 'd';
        char *piece = xstrndup(text, length - is_days);
        int64_t piece_ns = 0;
        bool is_valid = digits > 0 && option_parse_duration(piece, &piece_ns, NULL);
        free(piece);
        int64_t factor = is_days ? DAY_NS / NS_PER_S : 1;
        if (!is_valid || piece_ns > (HISTORY_TIME_LIMIT_NS - *ns) / factor)
            return false;
        *ns += piece_ns * factor;
        text += length;
    } while (*text != '\0');
    return true;
}

/* Reads "HH:MM[:SS[.fraction]]". Returns what follows, or NULL. */
static const char *parse_time_of_day(const char *text, int64_t *ns)
{
    struct tm parts = {0};
    const char *rest = isdigit((unsigned char)*text) ? strptime(text, "%H:%M", &parts) : NULL;
    if (rest == NULL || rest[-3] != ':')
        return NULL;
    *ns = (parts.tm_hour * 60 + parts.tm_min) * 60 * NS_PER_S;
    if (rest[0] != ':' || !isdigit((unsigned char)rest[1]))
        return rest;
    if ((rest = strptime(rest, ":%S", &parts)) == NULL)
        return NULL;
    *ns += parts.tm_sec * NS_PER_S;
    if (rest[0] == '.' && isdigit((unsigned char)rest[1]))
        for (int64_t unit_ns = NS_PER_S; isdigit((unsigned char)*++rest);)
            *ns += (*rest - '0') * (unit_ns /= 10);
    return rest;
}

/* The moment at which the local clock shows this time on the day of `parts`, in standard time or
 * not, or as it comes with -1. 0 if it never does. */
static int64_t local_moment(struct tm parts, int64_t of_day_ns, int is_dst)
{
    int seconds = (int)(of_day_ns / NS_PER_S);
    parts.tm_hour = seconds / 3600;
    parts.tm_min = seconds / 60 % 60;
    parts.tm_sec = seconds % 60;
    parts.tm_isdst = is_dst;
    time_t moment = mktime(&parts);
    bool exists =
        moment > 0 && parts.tm_hour == seconds / 3600 % 24 && parts.tm_min == seconds / 60 % 60;
    return exists ? moment * NS_PER_S + of_day_ns % NS_PER_S : 0;
}

/* Without a zone it is local. A space stands for '+', which a URL turns into one. */
static bool parse_date_and_time(const char *text, int64_t *unix_ns)
{
    struct tm date = {0};
    int64_t of_day_ns;
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    if (rest == NULL || *rest == '\0' || strchr("Tt ", *rest) == NULL ||
        date.tm_year < FIRST_YEAR || date.tm_year > LAST_YEAR - 56 ||
        (rest = parse_time_of_day(rest + 1, &of_day_ns)) == NULL)
        return false;
    int day = date.tm_mday;
    int64_t midnight_ns = timegm(&date) * NS_PER_S;
    int64_t zone_ns = 0;
    if (*rest == '\0') {
        *unix_ns = local_moment(date, of_day_ns, -1);
        return date.tm_mday == day && *unix_ns != 0;
    }
    const char *end = strchr("Zz", *rest)    ? rest + 1
                      : strchr("+- ", *rest) ? parse_time_of_day(rest + 1, &zone_ns)
                                             : NULL;
    *unix_ns = midnight_ns + of_day_ns + (*rest == '-' ? zone_ns : -zone_ns);
    return date.tm_mday == day && end != NULL && *end == '\0';
}

static bool parse_time(const char *text, struct typed_time *time)
{
    *time = (struct typed_time){TIME_OPEN, 0};
    if (text == NULL || *text == '\0')
        return true;
    time->form = *text == '-' ? TIME_BEFORE_END : TIME_FROM_START;
    if (parse_length(text + (*text == '-'), &time->ns))
        return true;
    const char *rest = parse_time_of_day(text, &time->ns);
    time->form = rest != NULL ? TIME_OF_DAY : TIME_UNIX;
    return rest != NULL ? *rest == '\0' : parse_date_and_time(text, &time->ns);
}

/* The nearest moment at or before `unix_ns`, or with `direction` 1 after it, at which the local
 * clock shows this time. When daylight saving time ends, that happens twice in a day. */
static int64_t find_time_of_day(int64_t of_day_ns, int64_t unix_ns, int direction)
{
    int64_t best_ns = 0;
    for (int day = 0; day <= 2; day++) {
        struct tm parts;
        localtime_r(&(time_t){unix_ns / NS_PER_S}, &parts);
        parts.tm_mday += day * direction;
        for (int is_dst = 0; is_dst <= 1; is_dst++) {
            int64_t found_ns = local_moment(parts, of_day_ns, is_dst);
            if (found_ns != 0 && (direction > 0 ? found_ns > unix_ns : found_ns <= unix_ns) &&
                (best_ns == 0 || (found_ns - best_ns) * direction < 0))
                best_ns = found_ns;
        }
    }
    return best_ns;
}

/* The moment of that time of day that is in the span from `first_ns` to `last_ns`, the latest if
 * there are several; else the nearest to the span. */
static int64_t place_time_of_day(int64_t of_day_ns, int64_t first_ns, int64_t last_ns)
{
    int64_t before_ns = find_time_of_day(of_day_ns, last_ns, -1);
    int64_t after_ns = find_time_of_day(of_day_ns, last_ns, 1);
    return first_ns - before_ns <= after_ns - last_ns ? before_ns : after_ns;
}

/* An end of "14:05" after a start of "14:03" is two minutes later, "00:10" after "23:50" is on the
 * next day, and "14:00" after "14:03" is a mistake. */
static void place_times_of_day(struct typed_time *from, struct typed_time *to, int64_t first_ns,
                               int64_t last_ns)
{
    if (from->form == TIME_OF_DAY)
        *from = (struct typed_time){TIME_UNIX, place_time_of_day(from->ns, first_ns, last_ns)};
    if (to->form != TIME_OF_DAY)
        return;
    int64_t next_ns = from->form == TIME_UNIX ? find_time_of_day(to->ns, from->ns, 1) : INT64_MAX;
    bool follows = next_ns <= last_ns || (next_ns < INT64_MAX && next_ns - from->ns < DAY_NS / 2);
    *to = (struct typed_time){TIME_UNIX,
                              follows ? next_ns : place_time_of_day(to->ns, first_ns, last_ns)};
}

int64_t history_unix_ns(const struct history *history, int64_t at_ns)
{
    const struct history_clock *clock = &history->clocks.items[history->clocks.count - 1];
    while (clock > history->clocks.items && clock->at_ns > at_ns)
        clock--;
    return clock->unix_ns + (at_ns - clock->at_ns);
}

/* A reading that came twice means the later time. One that was skipped means the skip. */
static int64_t time_of_reading(const struct history *history, int64_t unix_ns)
{
    int64_t until_ns = HISTORY_TIME_LIMIT_NS;
    const struct history_clock *clock = &history->clocks.items[history->clocks.count - 1];
    for (; clock > history->clocks.items && clock->unix_ns > unix_ns; clock--)
        until_ns = clock->at_ns;
    return clock->at_ns + MIN(unix_ns - clock->unix_ns, until_ns - clock->at_ns);
}

static int64_t resolve(const struct history *history, struct typed_time time, int64_t open_ns)
{
    switch (time.form) {
    case TIME_FROM_START:
        return time.ns;
    case TIME_BEFORE_END:
        return history->end_ns - time.ns;
    case TIME_UNIX:
        return time_of_reading(history, time.ns);
    default:
        return open_ns;
    }
}

struct history_range history_whole_range(const struct history *history)
{
    int64_t begin_ns = grid_begin_ns(&history->grid);
    return (struct history_range){begin_ns, MAX(history->end_ns, begin_ns)};
}

static bool parse_ends(const struct history *history, struct range_text text,
                       struct history_range *range, struct error *err)
{
    struct history_range whole = history_whole_range(history);
    struct typed_time from;
    struct typed_time to;
    const char *wrong = !parse_time(text.from, &from) ? text.from
                        : !parse_time(text.to, &to)   ? text.to
                                                      : NULL;
    if (wrong != NULL)
        return error_set(err, "'%.60s' is not a time such as 90s, -10m, 14:03 or %s", wrong,
                         "2026-03-01T14:03:00Z");
    place_times_of_day(&from, &to, history_unix_ns(history, whole.from_ns),
                       history_unix_ns(history, whole.to_ns));
    *range = (struct history_range){resolve(history, from, whole.from_ns),
                                    resolve(history, to, whole.to_ns)};
    /* The end is printed in whole ticks, and must read back as the end. */
    if (range->to_ns / HISTORY_TICK_NS == whole.to_ns / HISTORY_TICK_NS)
        range->to_ns = whole.to_ns;
    if (from.form != TIME_OPEN && to.form != TIME_OPEN && range->from_ns >= range->to_ns)
        return error_set(err, "the range %s..%s %s", text.from, text.to,
                         range->from_ns > range->to_ns ? "is reversed: it ends before it begins"
                                                       : "is empty");
    if (from.form != TIME_OPEN && range->from_ns >= MAX(whole.to_ns, 1))
        return error_set(err, "%s is outside the recording, after its end", text.from);
    if (to.form != TIME_OPEN && range->to_ns <= whole.from_ns)
        return error_set(err, "%s is outside the recording, before its start", text.to);
    return true;
}

bool history_parse_range(const struct history *history, struct range_text text,
                         struct history_range *range, struct warnings *warnings, struct error *err)
{
    tzset();
    struct history_range whole = history_whole_range(history);
    struct buffer extent = {0};
    history_put_range(&extent, history, whole);
    struct error why;
    bool is_valid = parse_ends(history, text, range, &why) ||
                    error_set(err, "%s; the history covers %s", why.message, buffer_text(&extent));
    if (is_valid && (range->from_ns < whole.from_ns || range->to_ns > whole.to_ns)) {
        warnings_add_once(warnings, "the range was cut to the history, which covers %s",
                          buffer_text(&extent));
        *range = (struct history_range){MAX(range->from_ns, whole.from_ns),
                                        MIN(range->to_ns, whole.to_ns)};
    }
    buffer_free(&extent);
    return is_valid;
}

static int64_t step_end(const struct history *history, int64_t at_ns)
{
    return MIN(grid_next(&history->grid, at_ns), history->end_ns);
}

static int64_t nearest_step(const struct history *history, int64_t at_ns)
{
    int64_t start_ns = grid_floor(&history->grid, at_ns);
    return at_ns - start_ns < step_end(history, at_ns) - at_ns ? start_ns
                                                               : step_end(history, at_ns);
}

struct history_range history_fit_range(const struct history *history, struct history_range range,
                                       bool is_timed)
{
    struct history_range wide = {grid_floor(&history->grid, range.from_ns),
                                 step_end(history, range.to_ns - 1)};
    struct history_range fitted = wide;
    if (range.from_ns >= grid_detail_from_ns(&history->grid))
        fitted.from_ns = is_timed ? range.from_ns : nearest_step(history, range.from_ns);
    if (range.to_ns >= grid_detail_from_ns(&history->grid))
        fitted.to_ns = is_timed ? range.to_ns : nearest_step(history, range.to_ns);
    return fitted.from_ns < fitted.to_ns ? fitted : wide;
}

struct short_text range_time_text(int64_t at_ns)
{
    struct short_text out;
    int length = snprintf(out.text, sizeof out.text, "%" PRId64 ".%04d", at_ns / NS_PER_S,
                          (int)(at_ns % NS_PER_S / HISTORY_TICK_NS));
    while (out.text[length - 1] == '0')
        length--;
    length -= out.text[length - 1] == '.';
    memcpy(out.text + length, "s", 2);
    return out;
}

static struct short_text format_local(int64_t unix_ns, const char *format)
{
    struct short_text out = {""};
    struct tm parts;
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    strftime(out.text, sizeof out.text, format, localtime_r(&(time_t){unix_ns / NS_PER_S}, &parts));
    return out;
}

struct short_text history_clock_text(const struct history *history, int64_t at_ns)
{
    return format_local(history_unix_ns(history, at_ns), "%H:%M:%S");
}

void history_put_range(struct buffer *out, const struct history *history,
                       struct history_range range)
{
    struct short_text first =
        format_local(history_unix_ns(history, range.from_ns), LOCAL_DATE_TIME);
    struct short_text last = format_local(history_unix_ns(history, range.to_ns), LOCAL_DATE_TIME);
    size_t date = strcspn(first.text, " ") + 1;
    buffer_printf(out, "%s..%s (%s to %s %s)", range_time_text(range.from_ns).text,
                  range_time_text(range.to_ns).text, first.text,
                  last.text + (strncmp(first.text, last.text, date) == 0 ? date : 0),
                  format_local(history_unix_ns(history, range.to_ns), "%Z").text);
}

static char *text_for_server(const char *text, struct typed_time time)
{
    if (time.form != TIME_UNIX)
        return xstrdup(text != NULL ? text : "");
    struct tm parts;
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){time.ns / NS_PER_S}, &parts));
    return time.ns % NS_PER_S > 0 ? xasprintf("%s.%09" PRId64 "Z", date, time.ns % NS_PER_S)
                                  : xasprintf("%sZ", date);
}

void range_text_for_server(struct range_text text, char **from, char **to)
{
    struct typed_time ends[2];
    tzset();
    if (!parse_time(text.from, &ends[0]) || !parse_time(text.to, &ends[1]))
        ends[0].form = ends[1].form = TIME_OPEN;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    place_times_of_day(&ends[0], &ends[1], now_ns - DAY_NS, now_ns);
    *from = text_for_server(text.from, ends[0]);
    *to = text_for_server(text.to, ends[1]);
}
