#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void *allocated(void *block)
{
    if (block == NULL) {
        fputs("sonde: out of memory\n", stderr);
        _exit(1);
    }
    return block;
}

void *xmalloc(size_t size)
{
    return allocated(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *block, size_t count, size_t size)
{
    return allocated(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return allocated(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;
    return allocated(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    return FORMAT_ARGUMENTS(format);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity < 4 ? 8 : *capacity * 2;
    *capacity = wanted > doubled ? wanted : doubled;
    return xreallocarray(items, *capacity, item_size);
}
