/* The text of `perf script`. A sample is a heading,
 *     COMMAND PID[/TID] [CPU] TIME: PERIOD EVENT: [FRAME]
 * from which -F may have removed parts, and then a line for each frame, leaf first:
 *     ADDRESS SYMBOL+0xOFFSET (FILE)
 */
#include "profile/formats/readers.h"

#include <string.h>

#include "base/map.h"

#define DIGITS "0123456789"
#define SPACES " \t"

enum { MOST_EVENTS = 64, MOST_WORDS = 16 };

struct word {
    const char *text;
    size_t length;
};

struct heading {
    struct word command, event;
    int64_t pid, period; /* -1 when absent. */
    const char *rest;
    bool is_bare; /* It has neither time nor event. */
};

struct weight {
    uint32_t event;
    int64_t period;
};

struct perf_script {
    struct profile *profile;
    struct intern events, locations;
    struct map mappings; /* By file: the index + 1. */
    VEC(struct weight) weights;
    VEC(struct profile_line) lines; /* Inlined functions, waiting for the one they are in. */
    uint64_t lines_address;
    struct buffer key;
    bool has_periods, has_files, has_bare_headings;
    bool has_heading_frame; /* It stands for the stack only when none follows. */
};

static bool consists_of(struct word word, const char *allowed)
{
    return word.length > 0 && strspn(word.text, allowed) >= word.length;
}

static bool ends_with_colon(struct word word)
{
    return word.length > 1 && word.text[word.length - 1] == ':';
}

static bool is_time(struct word word)
{
    return ends_with_colon(word) &&
           consists_of((struct word){word.text, word.length - 1}, DIGITS ".");
}

static struct word next_word(const char **at)
{
    const char *start = *at + strspn(*at, SPACES);
    *at = start + strcspn(start, SPACES);
    return (struct word){start, *at - start};
}

static int64_t number_of(struct word word)
{
    int64_t value = -1;
    scan_integer(&word.text, &value);
    return value;
}

/* Reads "COMMAND PID [CPU]" from its end, since a command may have spaces. */
static void parse_origin(const struct word *words, size_t count, struct heading *heading)
{
    if (count > 0 && words[count - 1].text[0] == '[' && consists_of(words[count - 1], "[]" DIGITS))
        count--;
    if (count > 0 && consists_of(words[count - 1], DIGITS "/-"))
        heading->pid = number_of(words[--count]);
    if (count > 0)
        heading->command = (struct word){
            words[0].text, words[count - 1].text + words[count - 1].length - words[0].text};
}

static bool parse_heading(const char *line, struct heading *heading)
{
    struct word words[MOST_WORDS];
    size_t count = 0;
    *heading = (struct heading){.pid = -1, .period = -1, .rest = line};
    while (count < MOST_WORDS && (words[count] = next_word(&heading->rest)).length > 0) {
        bool follows_number = count > 0 && consists_of(words[count - 1], DIGITS "/-[]");
        if (is_time(words[count]) || (follows_number && ends_with_colon(words[count])))
            break;
        count++;
    }
    if (count == MOST_WORDS)
        return false;
    if (words[count].length == 0) {
        heading->is_bare = true;
        parse_origin(words, count, heading);
        return heading->pid >= 0 && heading->command.length > 0;
    }
    struct word word = words[count];
    if (is_time(word)) {
        const char *at = heading->rest;
        word = next_word(&at);
        if (consists_of(word, DIGITS) && at[strspn(at, SPACES)] == '\0') {
            heading->period = number_of(word);
            heading->rest = at;
        }
        struct word period = word;
        if (consists_of(word, DIGITS) && ends_with_colon(word = next_word(&at)))
            heading->period = number_of(period);
        if (ends_with_colon(word))
            heading->rest = at;
    } else if (count > 2 && consists_of(words[count - 2], DIGITS "/[]")) {
        heading->period = number_of(words[--count]);
    }
    if (ends_with_colon(word))
        heading->event = (struct word){word.text, word.length - 1};
    parse_origin(words, count, heading);
    return true;
}

static uint32_t mapping_of(struct perf_script *script, struct word file)
{
    if (file.length == 0 || text_starts_with(file.text, "[unknown])"))
        return PROFILE_NO_MAPPING;
    uint32_t string = intern_add(&script->profile->strings, file.text, file.length);
    struct map_entry *entry = map_insert(&script->mappings, string);
    if (entry->value == 0)
        entry->value = 1 + profile_add_mapping(script->profile, (struct profile_mapping){
                                                                    .file = string,
                                                                    .has_functions = true,
                                                                });
    return entry->value - 1;
}

static struct profile_sample *last_sample(const struct perf_script *script)
{
    return &script->profile->samples.items[script->profile->samples.count - 1];
}

/* Makes a location of the waiting lines, and adds it to the last sample. */
static void add_frame(struct perf_script *script, uint32_t mapping)
{
    struct profile *profile = script->profile;
    script->key.size = 0;
    buffer_put(&script->key, &script->lines_address, sizeof script->lines_address);
    buffer_put(&script->key, &mapping, sizeof mapping);
    buffer_put(&script->key, script->lines.items,
               script->lines.count * sizeof(struct profile_line));
    uint32_t id = intern_add(&script->locations, script->key.data, script->key.size);
    if (id == profile->locations.count)
        profile_add_location(profile, mapping, script->lines_address, script->lines.items,
                             script->lines.count);
    script->lines.count = 0;
    VEC_PUSH(&profile->frames, id);
    last_sample(script)->frame_count++;
}

static void flush_lines(struct perf_script *script)
{
    if (script->lines.count > 0)
        add_frame(script, PROFILE_NO_MAPPING);
}

/* Takes " (FILE)" off the end of `symbol`. Both may have parentheses of their own. */
static struct word take_file(struct word *symbol)
{
    int depth = 0;
    for (size_t i = symbol->length; i-- > 0 && symbol->text[symbol->length - 1] == ')';) {
        depth += (symbol->text[i] == ')') - (symbol->text[i] == '(');
        if (depth > 0)
            continue;
        if (i > 0 && symbol->text[i - 1] != ' ')
            break;
        struct word file = {symbol->text + i + 1, symbol->length - i - 2};
        symbol->length = i > 0 ? i - 1 : 0;
        return file;
    }
    return (struct word){"", 0};
}

static bool read_frame(struct perf_script *script, const char *text, bool is_last_of_text)
{
    uint64_t address = 0;
    if (!scan_hex(&text, &address) || (*text != '\0' && !strchr(SPACES, *text)))
        return false;
    text += strspn(text, SPACES);
    struct word symbol = {text, strlen(text)};
    struct word file = take_file(&symbol);
    if (is_last_of_text && script->has_files && file.length == 0)
        return false;
    script->has_files |= file.length > 0;
    const char *plus = memrchr(symbol.text, '+', symbol.length);
    if (plus != NULL && text_starts_with(plus, "+0x"))
        symbol.length = plus - symbol.text;

    if (script->has_heading_frame) {
        script->profile->frames.count -= last_sample(script)->frame_count;
        last_sample(script)->frame_count = 0;
        script->has_heading_frame = false;
    }
    if (address != script->lines_address)
        flush_lines(script);
    script->lines_address = address;
    if (symbol.length > 0 && !text_starts_with(symbol.text, "[unknown]"))
        VEC_PUSH(&script->lines,
                 {.function = read_add_function(script->profile, symbol.text, symbol.length)});
    if (!text_starts_with(file.text, "inlined)"))
        add_frame(script, mapping_of(script, file));
    return true;
}

static void start_sample(struct perf_script *script, const struct heading *heading)
{
    struct profile *profile = script->profile;
    struct profile_label labels[2];
    size_t count = 0;
    if (heading->command.length > 0)
        labels[count++] = (struct profile_label){
            .key = profile_intern(profile, "thread"),
            .text = intern_add(&profile->strings, heading->command.text, heading->command.length)};
    if (heading->pid > 0)
        labels[count++] =
            (struct profile_label){.key = profile_intern(profile, "pid"), .number = heading->pid};
    flush_lines(script);
    profile_add_sample(profile, NULL, 0, NULL, labels, count);
    VEC_PUSH(&script->weights,
             {intern_add(&script->events, heading->event.text, heading->event.length),
              heading->period < 0 ? 1 : heading->period});
    script->has_bare_headings |= heading->is_bare;
    script->has_periods |= heading->period >= 0;
    script->has_heading_frame = false;
    script->has_heading_frame = read_frame(script, heading->rest, false);
}

/* perf's clocks count nanoseconds, and are named as in other CPU profiles so that they merge. */
static void add_event_type(struct perf_script *script, const char *event)
{
    struct profile *profile = script->profile;
    bool is_clock = script->has_periods &&
                    (text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock"));
    bool is_alone = intern_count(&script->events) == 1;
    profile_add_sample_type(profile, is_clock && is_alone ? "cpu" : (*event ? event : "period"),
                            is_clock ? "nanoseconds" : "count");
}

/* The types are `samples` and one for each event; they are only known at the end. */
static void add_values(struct perf_script *script)
{
    struct profile *profile = script->profile;
    size_t events = intern_count(&script->events);
    if (events == 1 && !script->has_periods)
        events = 0;
    profile_add_sample_type(profile, "samples", "count");
    for (size_t i = 0; i < events; i++)
        add_event_type(script, intern_data(&script->events, i));
    if (events > 1)
        profile->default_sample_type = profile->sample_types.items[1].type;
    VEC_EACH (weight, &script->weights) {
        VEC_PUSH(&profile->values, 1);
        for (size_t i = 0; i < events; i++)
            VEC_PUSH(&profile->values, i == weight->event ? weight->period : 0);
    }
}

static bool read_samples(struct perf_script *script, struct text_reader *reader)
{
    for (; reader->line != NULL; text_next(reader)) {
        struct heading heading;
        bool may_be_heading = reader->indent != '\t' || script->weights.count == 0;
        if (may_be_heading && parse_heading(reader->line, &heading) &&
            (!heading.is_bare || script->has_bare_headings || script->weights.count == 0)) {
            start_sample(script, &heading);
        } else if (!read_frame(script, reader->line, reader->is_unterminated)) {
            if (reader->is_unterminated)
                return text_report_cut(reader, "it is not a whole frame");
            text_skip(reader);
        }
        if (intern_count(&script->events) > MOST_EVENTS)
            return error_set(reader->err, "more than the limit of %d kinds of event", MOST_EVENTS);
    }
    flush_lines(script);
    add_values(script);
    read_put_program_first(script->profile);
    return true;
}

/* A line of a log can look like a heading too, so a frame has to come with it. */
static bool is_perf_script(const struct text_reader *reader)
{
    struct heading heading;
    if (!parse_heading(reader->line, &heading))
        return false;
    uint64_t address = 0;
    if (scan_hex(&heading.rest, &address) && *heading.rest == ' ' && strchr(heading.rest, '('))
        return true;
    struct text_reader ahead = {.at = reader->at, .end = reader->end};
    const char *next = text_next(&ahead);
    bool has_frame = next && ahead.indent && scan_hex(&next, &address) && strchr(SPACES, *next);
    buffer_free(&ahead.storage);
    if (heading.is_bare)
        return has_frame && ahead.indent == '\t';
    return has_frame || (heading.pid >= 0 && heading.period >= 0 && heading.event.length > 0);
}

enum read_outcome perf_script_read(struct text_reader *reader, struct profile *profile)
{
    if (!is_perf_script(reader))
        return READ_FOREIGN;
    struct perf_script script = {.profile = profile};
    bool succeeded = read_samples(&script, reader);
    intern_free(&script.events);
    intern_free(&script.locations);
    map_free(&script.mappings);
    VEC_FREE(&script.weights);
    VEC_FREE(&script.lines);
    buffer_free(&script.key);
    return read_outcome_of(succeeded);
}
