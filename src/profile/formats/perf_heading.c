/* A command is any text, and may look like the fields after it. So each of its possible ends is
 * tried, and the one whose fields reach furthest is right. Where numbers could be several things,
 * the width that perf pads them to tells which. */
#include "profile/formats/perf_heading.h"

#include <string.h>

#define DIGITS "0123456789"
#define SPACES " \t"

enum {
    MOST_WORDS = 24,
    LONGEST_COMMAND = 15, /* For a program's thread. The kernel's own may have longer names. */
    PID_WIDTH = 5,
    PERIOD_WIDTH = 10,
};

struct word {
    const char *text;
    size_t length;
    size_t width; /* With the spaces before it. */
};

static struct word next_word(const char **at)
{
    const char *before = *at;
    const char *start = before + strspn(before, SPACES);
    *at = start + strcspn(start, SPACES);
    return (struct word){start, *at - start, *at - before};
}

static bool consists_of(const struct word *word, const char *allowed)
{
    return word->length > 0 && strspn(word->text, allowed) >= word->length;
}

static bool ends_with_colon(const struct word *word)
{
    return word->length > 1 && word->text[word->length - 1] == ':';
}

static bool is_time(const struct word *word)
{
    return ends_with_colon(word) && strspn(word->text, DIGITS ".") == word->length - 1 &&
           memchr(word->text, '.', word->length);
}

static bool is_event(const struct word *word)
{
    return ends_with_colon(word) && !consists_of(word, DIGITS ".:");
}

static bool is_cpu(const struct word *word)
{
    return word->text[0] == '[' && word->length > 2 && consists_of(word, "[]-" DIGITS);
}

static bool is_address(const struct word *word)
{
    return word->width >= PERF_ADDRESS_WIDTH && consists_of(word, DIGITS "abcdef");
}

static bool is_date(const struct word *word)
{
    return word->length == strlen("2000-01-01") && word->text[4] == '-' &&
           consists_of(word, DIGITS "-") && consists_of(word + 1, DIGITS ":.");
}

static bool is_mode(const struct word *word)
{
    return consists_of(word, "KUHGgMESp");
}

static bool is_pid(const struct word *word)
{
    return consists_of(word, DIGITS "/-") && !is_date(word) &&
           (word->width < PERIOD_WIDTH || memchr(word->text, '/', word->length) ||
            is_cpu(word + 1) || is_time(word + 1) || is_mode(word + 1) || is_date(word + 1));
}

static bool is_period(const struct word *word, bool follows_time)
{
    if (!consists_of(word, DIGITS))
        return false;
    if (is_event(word + 1))
        return follows_time || word->width >= PERIOD_WIDTH;
    return !is_address(word) &&
           (word->width >= PERIOD_WIDTH || (follows_time && word[1].length == 0));
}

static int64_t number_of(const struct word *word)
{
    const char *text = word->text;
    int64_t value = -1;
    scan_integer(&text, &value);
    return value;
}

/* Returns the first word after the fields. */
static const struct word *parse_fields(const struct word *word, struct perf_heading *heading)
{
    const struct word *first = word;
    *heading = (struct perf_heading){.pid = -1, .period = -1, .event.text = ""};
    if (is_pid(word))
        heading->pid = number_of(word++);
    word += is_cpu(word);
    word += word > first && is_mode(word);
    if (is_date(word))
        word += 2;
    heading->has_time = is_time(word);
    word += heading->has_time;
    if (is_period(word, heading->has_time))
        heading->period = number_of(word++);
    if (is_event(word)) {
        heading->event = (struct perf_word){word->text, word->length - 1};
        word++;
    }
    return word;
}

/* A tracepoint's text and a data address come before the sample's own address, which is last. */
static void find_frame(const struct word *first, struct perf_heading *heading)
{
    heading->frame = first->text;
    heading->has_address = is_address(first);
    const char *at = first->text + first->length;
    for (struct word word; (word = next_word(&at)).length > 0;) {
        if (is_address(&word) && (*at != '\0' || !heading->has_address)) {
            heading->frame = word.text;
            heading->has_address = true;
        }
    }
}

static size_t length_before(const struct word *words, size_t count)
{
    return count == 0 ? 0 : words[count - 1].text + words[count - 1].length - words[0].text;
}

struct perf_heading perf_heading_parse(const struct text_reader *reader)
{
    struct word words[MOST_WORDS + 2];
    const char *at = reader->line;
    size_t count = 0;
    while (count < MOST_WORDS && (words[count] = next_word(&at)).length > 0)
        count++;
    words[count] = words[count + 1] = (struct word){at, 0, 0};
    words[0].width += reader->indent_length;

    struct perf_heading best = {0};
    const struct word *best_end = NULL;
    bool best_has_fields = false;
    for (size_t i = 0; i <= count; i++) {
        size_t length = length_before(words, i);
        bool is_too_long = length > LONGEST_COMMAND;
        if (is_too_long && (best.has_time || (best.event.length > 0 && best.pid >= 0)))
            break;
        struct perf_heading heading;
        const struct word *end = parse_fields(&words[i], &heading);
        bool has_fields = end > &words[i];
        /* In "pool 3    1000000 cycles:" the 3 has too little room before it to be a pid. */
        bool ends_name = i > 1 && end == best_end && !best.has_time && best.pid >= 0 &&
                         words[i - 1].width <= PID_WIDTH && heading.period >= 0 &&
                         consists_of(&words[i - 1], DIGITS);
        /* With no field at all, the command runs up to the address or the end of the line. */
        if (has_fields ? !best_has_fields || end > best_end || ends_name : !best_has_fields) {
            best = heading;
            best.command = (struct perf_word){words[0].text, length};
            best_end = end;
            best_has_fields = has_fields;
        }
        if (is_address(&words[i]) || (best.has_time && end->length == 0 && end == best_end))
            break;
    }
    find_frame(best_end ? best_end : words, &best);
    return best;
}
