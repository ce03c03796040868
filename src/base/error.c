#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

static void format_with_tail(struct error *err, const char *tail, const char *format, va_list args)
{
    if (err == NULL)
        return;
    struct buffer text = {0};
    buffer_vprintf(&text, format, args);
    if (tail != NULL)
        buffer_printf(&text, ": %s", tail);
    snprintf(err->message, sizeof err->message, "%s", buffer_text(&text));
    buffer_free(&text);
}

bool error_set(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    format_with_tail(err, NULL, format, args);
    va_end(args);
    return false;
}

bool error_set_errno(struct error *err, const char *format, ...)
{
    int cause = errno;
    char scratch[128];
    va_list args;
    va_start(args, format);
    format_with_tail(err, strerror_r(cause, scratch, sizeof scratch), format, args);
    va_end(args);
    errno = cause;
    return false;
}

bool error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    format_with_tail(err, err ? err->message : NULL, format, args);
    va_end(args);
    return false;
}

void say(const char *format, ...)
{
    struct buffer raw = {0};
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&raw, format, args);
    va_end(args);
    buffer_puts(&line, "sonde: ");
    text_put_printable(&line, buffer_text(&raw));
    buffer_putc(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
    buffer_free(&raw);
    buffer_free(&line);
}
