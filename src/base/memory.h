/* memory.h: allocation that cannot fail, and growable arrays. Not signal-safe.
 *
 * Running out of memory ends `sonde` with a message. That never reaches a profiled program,
 * which is another process. Readers bound their input before they allocate for it.
 */
#ifndef SONDE_BASE_MEMORY_H
#define SONDE_BASE_MEMORY_H

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* libiberty, which is linked statically, has functions of the same names. */
#pragma redefine_extname xmalloc sonde_xmalloc
#pragma redefine_extname xcalloc sonde_xcalloc
#pragma redefine_extname xstrdup sonde_xstrdup
#pragma redefine_extname xstrndup sonde_xstrndup
#pragma redefine_extname xasprintf sonde_xasprintf
#pragma redefine_extname xvasprintf sonde_xvasprintf

/* Returns what another library has allocated, or ends `sonde` if that is NULL. */
void *allocated(void *block) NEVER_NULL;

/* As their libc namesakes; release with free(). */
void *xmalloc(size_t size) NEVER_NULL;
void *xcalloc(size_t count, size_t size) NEVER_NULL;
void *xreallocarray(void *block, size_t count, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
char *xstrndup(const char *text, size_t length) NEVER_NULL;
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2))) NEVER_NULL;
char *xvasprintf(const char *format, va_list args) __attribute__((format(printf, 1, 0))) NEVER_NULL;

/* In a variadic function whose last named parameter is `format`: xasprintf of its arguments. */
#define FORMAT_ARGUMENTS(format)                                                                   \
    ({                                                                                             \
        va_list format_args;                                                                       \
        va_start(format_args, format);                                                             \
        char *formatted = xvasprintf(format, format_args);                                         \
        va_end(format_args);                                                                       \
        formatted;                                                                                 \
    })

/* A growable array, empty when zeroed. Growth moves the items. The macros evaluate `vec`,
 * a pointer to the array, more than once. */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        size_t count, capacity;                                                                    \
    }

/* For VEC_RESERVE: returns `items` with room for `wanted`, and updates `*capacity`. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) NEVER_NULL;

/* Makes room for `extra` more items. */
#define VEC_RESERVE(vec, extra)                                                                    \
    ((vec)->items == NULL || (vec)->count + (extra) > (vec)->capacity                              \
         ? (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity, (vec)->count + (extra),  \
                                          sizeof(__typeof__(*(vec)->items))))                      \
         : (void)0)

/* Appends a value, which may itself read the array. */
#define VEC_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        VEC_RESERVE(vec, 1);                                                                       \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

/* Appends `n` items from outside the array. */
#define VEC_APPEND(vec, from, n)                                                                   \
    do {                                                                                           \
        size_t appended_ = (n);                                                                    \
        VEC_RESERVE(vec, appended_);                                                               \
        if (appended_ > 0)                                                                         \
            __builtin_memcpy((vec)->items + (vec)->count, (from),                                  \
                             appended_ * sizeof(__typeof__(*(vec)->items)));                       \
        (vec)->count += appended_;                                                                 \
    } while (0)

/* Loops with `item` pointing at each item. The body must not grow the array. */
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__ (&*(vec)->items)(item) = (vec)->items;                                         \
         (item) != NULL && (item) < (vec)->items + (vec)->count; (item)++)

/* Removes each `item`, a pointer, for which the condition holds. The rest keep their order. */
#define VEC_REMOVE_IF(item, vec, condition)                                                        \
    do {                                                                                           \
        size_t kept_ = 0;                                                                          \
        VEC_EACH (item, vec)                                                                       \
            if (!(condition))                                                                      \
                (vec)->items[kept_++] = *(item);                                                   \
        (vec)->count = kept_;                                                                      \
    } while (0)

#define VEC_SORT(vec, compare)                                                                     \
    ((vec)->items ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare)  \
                  : (void)0)

#define VEC_FREE(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* -1, 0 or 1, for sort callbacks. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
