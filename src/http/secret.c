#include "http/secret.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MAX_SECRET_FILE_BYTES = 8192 };

static char *trimmed_line(const char *start, const char *end, struct error *err)
{
    if (text_starts_with(start, BYTE_ORDER_MARK))
        start += strlen(BYTE_ORDER_MARK);
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    bool is_one_line = start < end;
    for (const char *at = start; at < end; at++)
        is_one_line &= !iscntrl((unsigned char)*at);
    if (is_one_line)
        return xstrndup(start, (size_t)(end - start));
    error_set(err, start == end ? "it is empty" : "it must be one line of plain text");
    return NULL;
}

char *secret_read(const char *setting, struct error *err)
{
    if (setting[0] != '@')
        return trimmed_line(setting, setting + strlen(setting), err);
    struct buffer file = {0};
    char *secret = NULL;
    if (file_read(setting + 1, MAX_SECRET_FILE_BYTES, &file, err)) {
        const char *text = buffer_text(&file);
        secret = trimmed_line(text, text + file.size, err);
        if (secret == NULL)
            error_prefix(err, "%s", setting + 1);
    }
    buffer_free(&file);
    return secret;
}

bool secret_matches(const char *secret, const char *offered)
{
    if (offered == NULL)
        return false;
    size_t length = strlen(secret);
    size_t offered_length = strlen(offered);
    volatile size_t difference = length ^ offered_length;
    for (size_t i = 0; i < offered_length; i++)
        difference |= (unsigned char)(offered[i] ^ secret[i % (length + 1)]);
    return difference == 0;
}
