#include "profile/formats/write.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "profile/formats/folded.h"
#include "profile/formats/named_frames.h"
#include "profile/formats/read.h"
#include "profile/formats/readers.h"

struct folded_line {
    const uint32_t *names; /* Root first. */
    size_t depth;
    int64_t value;
};

static int compare_lines(const void *left, const void *right, void *texts)
{
    const struct folded_line *a = left;
    const struct folded_line *b = right;
    for (size_t i = 0; i < a->depth && i < b->depth; i++)
        if (a->names[i] != b->names[i])
            return strcmp(intern_data(texts, a->names[i]), intern_data(texts, b->names[i]));
    return COMPARE(a->depth, b->depth);
}

static void put_escapes(struct buffer *out, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, FOLDED_ESCAPE "%02x", (unsigned char)bytes[i]);
}

/* Whether a line that started so would be taken for a comment, or lose its start. */
static bool is_bad_start(const char *name)
{
    return *name == '#' || *name == ' ' || text_starts_with(name, "// ") ||
           strcmp(name, "//") == 0 || text_mark_length(name) > 0;
}

/* A name is spelled alike wherever it is in a stack, so that other tools also see one name. */
static void spell_name(struct buffer *out, const char *text)
{
    struct buffer valid = {0};
    text_put_utf8(&valid, text);
    const char *name = buffer_text(&valid);
    for (const char *at = name; *at != '\0';) {
        char character[5];
        size_t length = text_character_length(at);
        if (*at == ';' || text_is_control(at) || (at == name && is_bad_start(name)) ||
            (*at == ' ' && at[1] == '\0') ||
            (*at == '\\' && folded_unescape(at, at == name, character) > 0))
            put_escapes(out, at, length);
        else
            buffer_put(out, at, length);
        at += length;
    }
    buffer_free(&valid);
}

static void put_line(const struct folded_line *line, const struct intern *texts, const char *gap,
                     struct buffer *out)
{
    for (size_t i = 0; i < line->depth; i++) {
        if (i > 0)
            buffer_putc(out, ';');
        buffer_put(out, intern_data(texts, line->names[i]), intern_size(texts, line->names[i]));
    }
    if (line->depth == 1 && folded_is_key_of_value(intern_data(texts, line->names[0]))) {
        char last = out->data[--out->size];
        put_escapes(out, &last, 1);
    }
    buffer_printf(out, "%s%" PRId64 "\n", gap, line->value);
}

/* Escapes the first character of the text from `start`, if it would pass for another format. */
static void mark_format(struct buffer *out, size_t start)
{
    if (out->size == start || read_detects_folded(buffer_text(out) + start, out->size - start))
        return;
    const char *text = out->data + start;
    struct buffer escapes = {0};
    size_t length = text_character_length(text);
    put_escapes(&escapes, text, length);
    buffer_reserve(out, escapes.size);
    memmove(out->data + start + escapes.size, out->data + start + length,
            out->size - start - length);
    memcpy(out->data + start, escapes.data, escapes.size);
    out->size += escapes.size - length;
    buffer_free(&escapes);
}

static void put_lines(const struct folded_line *lines, size_t count, const struct intern *texts,
                      struct buffer *out)
{
    size_t written = 0;
    bool all_end_in_numbers = true;
    for (const struct folded_line *line = lines; line < lines + count; line++) {
        written += line->value != 0;
        all_end_in_numbers =
            all_end_in_numbers &&
            (line->value == 0 ||
             folded_find_number(intern_data(texts, line->names[line->depth - 1])) != NULL);
    }
    size_t start = out->size;
    for (const struct folded_line *line = lines; line < lines + count; line++)
        if (line->value != 0)
            put_line(line, texts, all_end_in_numbers && written > 1 ? "  " : " ", out);
    mark_format(out, start);
}

static bool check_size(const struct folded_line *lines, size_t count, const struct intern *texts,
                       struct error *err)
{
    size_t size = 0;
    for (const struct folded_line *line = lines; line < lines + count; line++)
        for (size_t i = 0; line->value != 0 && i < line->depth; i++)
            size += intern_size(texts, line->names[i]) + 1;
    return size <= PROFILE_SIZE_LIMIT ||
           error_set(err,
                     "the folded stacks would take %s, more than the limit of %s; keep fewer with "
                     "-focus, or write a .pb.gz",
                     text_bytes((int64_t)size).text, text_bytes(PROFILE_SIZE_LIMIT).text);
}

bool folded_write(const struct profile *profile, size_t index, struct buffer *out,
                  struct error *err)
{
    struct named_frames named = {0};
    struct intern stacks = {0};
    VEC(struct folded_line) lines = {0};
    VEC(uint32_t) names = {0};
    named_frames_init(&named, profile, spell_name);
    VEC_RESERVE(&lines, 1);
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        named_frames_expand(&named, profile, sample);
        names.count = 0;
        for (size_t i = named.stack.count; i-- > 0;)
            VEC_PUSH(&names, named.stack.items[i].name);
        uint32_t id = intern_add(&stacks, names.items, names.count * sizeof(uint32_t));
        if (id == lines.count)
            VEC_PUSH(&lines, {intern_data(&stacks, id), names.count, 0});
        lines.items[id].value =
            profile_value_sum(lines.items[id].value, profile_values(profile, sample)[index]);
    }
    bool fits = check_size(lines.items, lines.count, &named.texts, err);
    if (fits) {
        qsort_r(lines.items, lines.count, sizeof *lines.items, compare_lines, &named.texts);
        put_lines(lines.items, lines.count, &named.texts, out);
    }
    VEC_FREE(&names);
    VEC_FREE(&lines);
    intern_free(&stacks);
    named_frames_free(&named);
    return fits;
}
