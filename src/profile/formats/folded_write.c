#include "profile/formats/write.h"

#include <inttypes.h>
#include <string.h>

#include "profile/formats/named_frames.h"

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

static void put_line(const struct folded_line *line, const struct intern *texts, struct buffer *out)
{
    for (size_t i = 0; i < line->depth; i++) {
        buffer_put(out, intern_data(texts, line->names[i]), intern_size(texts, line->names[i]));
        buffer_putc(out, i + 1 < line->depth ? ';' : ' ');
    }
    buffer_printf(out, "%" PRId64 "\n", line->value);
}

void folded_write(const struct profile *profile, size_t index, struct buffer *out)
{
    struct named_frames named = {0};
    struct intern stacks = {0};
    VEC(struct folded_line) lines = {0};
    VEC(uint32_t) names = {0};
    named_frames_init(&named, profile, ':');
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
    qsort_r(lines.items, lines.count, sizeof *lines.items, compare_lines, &named.texts);
    VEC_EACH (line, &lines)
        if (line->value != 0)
            put_line(line, &named.texts, out);
    VEC_FREE(&names);
    VEC_FREE(&lines);
    intern_free(&stacks);
    named_frames_free(&named);
}
