#include "collector/output/command_line.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define MASK "***"

static bool names_a_secret(const char *name, size_t length)
{
    static const char *const words[] = {"pass", "secret", "token", "auth", "credential", "key"};
    char *copy = xstrndup(name, length);
    bool is_secret = false;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        for (const char *at = copy; (at = strcasestr(at, words[i])) != NULL; at++) {
            const char *after = at + strlen(words[i]);
            is_secret |= *after == '\0' || strncasecmp(after, "w", 1) == 0 ||
                         strncasecmp(after, "phrase", 6) == 0 || strcasecmp(after, "s") == 0;
        }
    }
    free(copy);
    return is_secret;
}

/* Masks NAME=SECRET, --name SECRET and scheme://SECRET@host. */
static void put_masked_word(struct buffer *out, const char *word, size_t length, bool *is_secret)
{
    const char *equals = memchr(word, '=', length);
    const char *scheme = memmem(word, length, "://", 3);
    const char *host = scheme ? memrchr(scheme, '@', length - (scheme - word)) : NULL;
    if (*is_secret && *word != '-')
        buffer_puts(out, MASK);
    else if (equals != NULL && names_a_secret(word, equals - word))
        buffer_printf(out, "%.*s=" MASK, (int)(equals - word), word);
    else if (host != NULL)
        buffer_printf(out, "%.*s://" MASK "%.*s", (int)(scheme - word), word,
                      (int)(length - (host - word)), host);
    else
        buffer_put(out, word, length);
    *is_secret = *word == '-' && equals == NULL && names_a_secret(word, length);
}

/* An argument may be a whole command for a shell, so it is taken word by word. */
static void put_masked(struct buffer *out, const char *argument, bool *is_secret)
{
    if (*is_secret) {
        put_masked_word(out, argument, strlen(argument), is_secret);
        return;
    }
    while (*argument != '\0') {
        size_t length = strcspn(argument, " \t\n");
        if (length > 0)
            put_masked_word(out, argument, length, is_secret);
        else
            buffer_putc(out, argument[length++]);
        argument += length;
    }
}

char *command_line_masked(const struct buffer *arguments)
{
    enum { LONGEST = 2000 };
    struct buffer line = {0};
    struct buffer masked = {0};
    bool is_secret = false;
    for (size_t at = 0; at < arguments->size && line.size < LONGEST;
         at += strlen(arguments->data + at) + 1) {
        masked.size = 0;
        put_masked(&masked, arguments->data + at, &is_secret);
        masked.size = masked.size < LONGEST ? masked.size : LONGEST;
        buffer_puts(&line, at > 0 ? " " : "");
        text_put_shell_word(&line, buffer_text(&masked));
    }
    buffer_free(&masked);
    return buffer_text(&line);
}

char *command_line_masked_text(const char *text)
{
    struct buffer masked = {0};
    bool is_secret = false;
    put_masked(&masked, text, &is_secret);
    return buffer_text(&masked);
}
