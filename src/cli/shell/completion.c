#include "cli/shell/completion.h"

#include <string.h>

#include "base/text.h"

/* As a pattern of one word. Dots stay as they are, for they match themselves too. */
static void put_as_pattern(struct buffer *out, const char *name)
{
    struct buffer escaped = {0};
    for (; *name != '\0'; name++) {
        if (strchr("\\^$|?*+()[]{}", *name) != NULL)
            buffer_putc(&escaped, '\\');
        buffer_putc(&escaped, *name != ' ' ? *name : '.');
    }
    text_put_printable(out, buffer_text(&escaped));
    buffer_free(&escaped);
}

static void add_matches(struct completion *completion, const text_list *names, const char *word,
                        bool anywhere)
{
    struct buffer spelling = {0};
    VEC_EACH (name, names) {
        spelling.size = 0;
        put_as_pattern(&spelling, *name);
        const char *place = strstr(buffer_text(&spelling), word);
        if (spelling.size > 0 && place != NULL && (anywhere || place == spelling.data))
            intern_add(&completion->found, spelling.data, spelling.size);
    }
    buffer_free(&spelling);
}

static size_t shared_length(const struct intern *found)
{
    if (intern_count(found) == 0)
        return 0;
    const char *first = intern_data(found, 0);
    size_t length = strlen(first);
    for (size_t i = 1; i < intern_count(found); i++)
        while (strncmp(first, intern_data(found, i), length) != 0)
            length--;
    while ((first[length] & 0xc0) == 0x80)
        length--;
    return length;
}

void completion_find(struct completion *completion, const struct vocabulary *vocabulary,
                     const char *line)
{
    const char *command = line + strspn(line, " ");
    const char *word = strchr(line, '\0');
    while (word > command && strchr(" =|", word[-1]) == NULL)
        word--;
    word += *word == '-';
    *completion = (struct completion){.start = word - line};

    const struct profile *profile = vocabulary->profile;
    text_list names = {0};
    if (word == command || text_starts_with(command, "help ")) {
        VEC_APPEND(&names, vocabulary->words->items, vocabulary->words->count);
    } else if (text_starts_with(command, "sample_index")) {
        VEC_EACH (type, &profile->sample_types)
            VEC_PUSH(&names, profile_text(profile, type->type));
    } else {
        VEC_EACH (function, &profile->functions)
            VEC_PUSH(&names, profile_text(profile, function->name));
    }
    add_matches(completion, &names, word, false);
    if (intern_count(&completion->found) == 0)
        add_matches(completion, &names, word, true);
    completion->shared = shared_length(&completion->found);
    VEC_FREE(&names);
}
