#include "base/json.h"

#include "base/text.h"

static bool is_plain(char byte)
{
    return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<';
}

static void put_quoted(struct buffer *out, const char *text)
{
    buffer_putc(out, '"');
    while (*text != '\0') {
        size_t plain = 0;
        while (is_plain(text[plain]))
            plain++;
        buffer_put(out, text, plain);
        text += plain;
        if (*text == '\0')
            break;
        const unsigned char *at = (const unsigned char *)text;
        size_t length = text_character_length(text);
        if (length == 0)
            buffer_puts(out, "\\ufffd");
        else if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at < 0x20 || *at == 0x7f || (*at == '<' && (at[1] == '/' || at[1] == '!')))
            buffer_printf(out, "\\u%04x", *at);
        else if (*at == 0xc2 && at[1] < 0xa0)
            buffer_printf(out, "\\u%04x", at[1]);
        else
            buffer_put(out, text, length);
        text += length ? length : 1;
    }
    buffer_putc(out, '"');
}

static struct buffer *begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        buffer_putc(json->out, ',');
    json->needs_comma = true;
    if (key != NULL) {
        put_quoted(json->out, key);
        buffer_putc(json->out, ':');
    }
    return json->out;
}

void json_begin_object(struct json *json, const char *key)
{
    buffer_putc(begin_value(json, key), '{');
    json->needs_comma = false;
}

void json_end_object(struct json *json)
{
    buffer_putc(json->out, '}');
    json->needs_comma = true;
}

void json_begin_array(struct json *json, const char *key)
{
    buffer_putc(begin_value(json, key), '[');
    json->needs_comma = false;
}

void json_end_array(struct json *json)
{
    buffer_putc(json->out, ']');
    json->needs_comma = true;
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (value == NULL)
        buffer_puts(begin_value(json, key), "null");
    else
        put_quoted(begin_value(json, key), value);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    /* Several times faster than printf, and the pages ask for numbers by the ten thousand. */
    char digits[20];
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) != 0);
    if (value < 0)
        *--first = '-';
    buffer_put(begin_value(json, key), first, digits + sizeof digits - first);
}

void json_bool(struct json *json, const char *key, bool value)
{
    buffer_puts(begin_value(json, key), value ? "true" : "false");
}
