#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->data == NULL || extra >= buffer->capacity - buffer->size)
        buffer->data = vec_grow(buffer->data, &buffer->capacity, buffer->size + extra + 1, 1);
    return buffer->data + buffer->size;
}

void buffer_put(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_put(buffer, text, strlen(text));
}

void buffer_putc(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    enum { USUAL = 128 };
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(buffer_reserve(buffer, USUAL), USUAL + 1, format, args);
    if (length > USUAL)
        vsnprintf(buffer_reserve(buffer, length), (size_t)length + 1, format, again);
    va_end(again);
    if (length > 0)
        buffer->size += length;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
