#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* malloc gives a block of this size its own mapping, so advice on it ends when it is freed. */
#define LARGE_ARRAY ((size_t)32 << 20)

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

/* A large array is filled in order, and faulting it in by small pages costs more than that. The
 * advice covers all of the block's pages, as realloc cannot move a mapping that is split. */
static void advise_huge_pages(void *block)
{
    size_t before = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - before, before + malloc_usable_size(block), MADV_HUGEPAGE);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity < 4 ? 8 : *capacity * 2;
    *capacity = wanted > doubled ? wanted : doubled;
    items = xreallocarray(items, *capacity, item_size);
    if (*capacity * item_size >= LARGE_ARRAY)
        advise_huge_pages(items);
    return items;
}
