/* buffer.h: bytes or text being built. Empty when zeroed. Not signal-safe. */
#ifndef SONDE_BASE_BUFFER_H
#define SONDE_BASE_BUFFER_H

#include <stdarg.h>
#include <stddef.h>

struct buffer {
    char *data; /* From malloc, so it can be handed on and released with free(). */
    size_t size, capacity;
};

/* Returns the end of the data, with room for `extra` bytes and a zero. `size` is unchanged. */
char *buffer_reserve(struct buffer *buffer, size_t extra);

/* Each appends. The source must lie outside the buffer. */
void buffer_put(struct buffer *buffer, const void *data, size_t size);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_putc(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

/* The contents as a string, valid until the next change. Never NULL. */
char *buffer_text(struct buffer *buffer);

/* Frees the data and leaves the buffer empty. */
void buffer_free(struct buffer *buffer);

#endif
