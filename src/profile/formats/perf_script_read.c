/* The text of `perf script`. A sample is a heading, and then a line for each frame, leaf first:
 *     ADDRESS SYMBOL+0xOFFSET (FILE)
 * Without call stacks, its one frame ends the heading.
 */
#include "profile/formats/readers.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "profile/formats/perf_events.h"
#include "profile/formats/perf_heading.h"

#define SPACES " \t"
#define RECORD_MARK "PERF_RECORD_"

/* What tells a heading from other lines, which depends on the fields that -F left. */
enum layout {
    LAYOUT_NONE,
    LAYOUT_MARKED, /* It has a time or an event. */
    LAYOUT_STACKS, /* It is what comes before a run of frames, if only a blank line. */
    LAYOUT_FLAT,   /* It ends with an address and a name. */
};

struct perf_script {
    struct profile *profile;
    enum layout layout;
    struct perf_events events;
    struct intern locations;
    struct map mappings;            /* By file: the index + 1. */
    VEC(struct profile_line) lines; /* Inlined functions, waiting for the one they are in. */
    uint64_t lines_address;
    int64_t lost;
    struct buffer key;
    bool has_files;
    bool in_sample, in_record;
    bool has_heading_frame; /* It stands for the stack only when none follows. */
};

static uint32_t mapping_of(struct perf_script *script, struct perf_word file)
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
static struct perf_word take_file(struct perf_word *symbol)
{
    int depth = 0;
    for (size_t i = symbol->length; i-- > 0 && symbol->text[symbol->length - 1] == ')';) {
        depth += (symbol->text[i] == ')') - (symbol->text[i] == '(');
        if (depth > 0)
            continue;
        if (i > 0 && symbol->text[i - 1] != ' ')
            break;
        struct perf_word file = {symbol->text + i + 1, symbol->length - i - 2};
        symbol->length = i > 0 ? i - 1 : 0;
        return file;
    }
    return (struct perf_word){"", 0};
}

/* The length of `text` without the registers and instructions that -F adds after a frame. */
static size_t length_without_extras(const char *text)
{
    for (const char *colon = strchr(text, ':'); colon != NULL; colon = strchr(colon + 1, ':')) {
        static const char *const marks[] = {" ABI", " ilen", " insn"};
        for (size_t i = 0; colon[1] != ':' && i < COUNT_OF(marks); i++) {
            size_t length = colon - text;
            if (length < strlen(marks[i]) || !text_starts_with(colon - strlen(marks[i]), marks[i]))
                continue;
            for (length -= strlen(marks[i]); length > 0 && text[length - 1] == ' ';)
                length--;
            return length;
        }
    }
    return strlen(text);
}

static bool starts_with_address(const char *text)
{
    uint64_t address = 0;
    return scan_hex(&text, &address) && strchr(SPACES, *text);
}

static bool read_frame(struct perf_script *script, const char *text, bool is_last_of_text)
{
    uint64_t address = 0;
    if (!scan_hex(&text, &address) || (*text != '\0' && !strchr(SPACES, *text)))
        return false;
    text += strspn(text, SPACES);
    struct perf_word symbol = {text, length_without_extras(text)};
    struct perf_word file = take_file(&symbol);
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

static void start_sample(struct perf_script *script, const struct perf_heading *heading)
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
    VEC_PUSH(&script->events.weights,
             {intern_add(&script->events.names, heading->event.text, heading->event.length),
              heading->period < 0 ? 1 : heading->period});
    script->events.has_periods |= heading->period >= 0;
    script->in_sample = true;
    script->in_record = false;
    script->has_heading_frame = false;
    script->has_heading_frame = read_frame(script, heading->frame, false);
}

/* What the --show options add: a line about a task, a mapping or lost samples. */
static const char *find_record(const struct text_reader *reader)
{
    const char *mark = reader->indent == '\t' ? NULL : strstr(reader->line, RECORD_MARK);
    return mark != NULL && (mark == reader->line || mark[-1] == ' ') ? mark : NULL;
}

/* What -F adds on lines of their own: source positions and code, registers and instructions. */
static bool is_detail(const struct text_reader *reader)
{
    const char *line = reader->line;
    return (line[0] == '|' && isdigit((unsigned char)line[1])) || text_starts_with(line, "ABI:") ||
           text_starts_with(line, "ilen:") || text_starts_with(line, "insn:") ||
           (reader->indent_length == 2 && !starts_with_address(line) && strpbrk(line, ":["));
}

static bool has_named_address(const struct perf_heading *heading)
{
    return heading->has_address && strchr(heading->frame, ' ') != NULL;
}

static bool is_heading(enum layout layout, const struct text_reader *reader,
                       const struct perf_heading *heading)
{
    if (heading->has_time || (layout == LAYOUT_FLAT && heading->has_address))
        return true;
    bool precedes_frame = reader->at < reader->end && *reader->at == '\t';
    if (*reader->line == '#' && !precedes_frame && !heading->has_address)
        return false;
    if (layout == LAYOUT_STACKS && reader->follows_blank)
        return true;
    if (is_detail(reader) && !(*reader->line == '|' && (precedes_frame || heading->has_address)))
        return false;
    if (layout == LAYOUT_STACKS)
        return precedes_frame;
    return heading->event.length > 0 &&
           (heading->pid >= 0 || heading->period >= 0 || heading->has_address || precedes_frame);
}

static bool is_aligned_frame(const struct text_reader *reader)
{
    return reader->indent == '\t' && starts_with_address(reader->line) &&
           reader->indent_length + strcspn(reader->line, SPACES) == PERF_ADDRESS_WIDTH;
}

/* False if the line makes no sense. */
static bool read_line(struct perf_script *script, const struct text_reader *reader)
{
    const char *record = find_record(reader);
    if (record != NULL) {
        int64_t lost = 0;
        if (scan_text(&record, RECORD_MARK "LOST lost") && scan_integer(&record, &lost))
            script->lost = profile_value_sum(script->lost, lost);
        script->in_sample = false;
        return script->in_record = true;
    }
    if (reader->indent != '\t' || !starts_with_address(reader->line)) {
        struct perf_heading heading = perf_heading_parse(reader);
        if ((reader->indent != '\t' || heading.has_time) &&
            is_heading(script->layout, reader, &heading)) {
            start_sample(script, &heading);
            return true;
        }
    } else if (script->layout == LAYOUT_STACKS && (reader->follows_blank || !script->in_sample)) {
        start_sample(script, &(struct perf_heading){.event.text = "", .period = -1, .frame = ""});
    }
    if (*reader->line == '#' || is_detail(reader) || (script->in_record && reader->indent != '\0'))
        return true;
    return script->in_sample && (reader->indent != '\0' || !reader->follows_blank) &&
           read_frame(script, reader->line, reader->is_unterminated);
}

static bool read_samples(struct perf_script *script, struct text_reader *reader)
{
    for (; reader->line != NULL; text_next(reader)) {
        if (!read_line(script, reader)) {
            if (reader->is_unterminated)
                return text_report_cut(reader, "it is not a whole frame");
            text_skip(reader);
        }
        if (intern_count(&script->events.names) > PERF_MOST_EVENTS)
            return error_set(reader->err, "more than the limit of %d kinds of event",
                             PERF_MOST_EVENTS);
    }
    if (script->lost > 0)
        warnings_add(reader->warnings, "perf lost %" PRId64 " events", script->lost);
    flush_lines(script);
    perf_events_add_values(&script->events, script->profile);
    read_put_program_first(script->profile);
    return true;
}

/* A line of a log can look like a heading too, so a frame has to come with it. */
static enum layout layout_of_line(const struct text_reader *reader, bool is_first)
{
    struct perf_heading heading = perf_heading_parse(reader);
    if (!is_first && !heading.has_time)
        return LAYOUT_NONE;
    if (is_aligned_frame(reader))
        return LAYOUT_STACKS;
    struct text_reader ahead = {.at = reader->at, .end = reader->end};
    bool has_next = text_next(&ahead) != NULL;
    bool has_frame = has_next && starts_with_address(ahead.line) &&
                     (ahead.indent != '\0' || strcspn(ahead.line, SPACES) == 16);
    bool has_stack = has_frame && ahead.indent == '\t' &&
                     (heading.pid >= 0 || (is_aligned_frame(&ahead) && !ahead.follows_blank));
    buffer_free(&ahead.storage);
    if (!is_heading(LAYOUT_MARKED, reader, &heading)) {
        if (has_named_address(&heading) && strchr(reader->line, ';') == NULL)
            return LAYOUT_FLAT;
        return has_stack ? LAYOUT_STACKS : LAYOUT_NONE;
    }
    bool is_sample = has_frame || heading.has_address ||
                     (starts_with_address(heading.frame) && strchr(heading.frame, '(')) ||
                     (heading.pid >= 0 && heading.period >= 0 && heading.event.length > 0);
    return is_sample ? LAYOUT_MARKED : LAYOUT_NONE;
}

static enum layout find_layout(const struct text_reader *text)
{
    struct text_reader reader = text_reread(text);
    enum layout layout = LAYOUT_NONE;
    for (size_t strays = 0; layout == LAYOUT_NONE && reader.line && strays < READ_STRAY_LINES;
         text_next(&reader)) {
        if (find_record(&reader) != NULL || text_starts_with(reader.line, "# "))
            continue;
        layout = layout_of_line(&reader, strays == 0);
        strays += *reader.line != '#' && reader.indent != '\t';
    }
    buffer_free(&reader.storage);
    return layout;
}

enum read_outcome perf_script_read(struct text_reader *reader, struct profile *profile)
{
    struct perf_script script = {.profile = profile, .layout = find_layout(reader)};
    if (script.layout == LAYOUT_NONE)
        return READ_FOREIGN;
    buffer_free(&reader->storage);
    *reader = text_reread(reader);
    bool succeeded = read_samples(&script, reader);
    intern_free(&script.events.names);
    VEC_FREE(&script.events.weights);
    intern_free(&script.locations);
    map_free(&script.mappings);
    VEC_FREE(&script.lines);
    buffer_free(&script.key);
    return read_outcome_of(succeeded);
}
