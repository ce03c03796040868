/* loader.h: the private state of each libc's loader. That of glibc's is `_rtld_global`. Its size
 * differs between releases, so its parts are found by their shape. Signal-safe. */
#ifndef SONDE_LIBC_LOADER_H
#define SONDE_LIBC_LOADER_H

#include <link.h>
#include <pthread.h>
#include <stdbool.h>

/* The start of musl's record of an object. */
struct musl_object {
    struct link_map map;
    const ElfW(Phdr) * headers;
    int header_count;
};

/* `_rtld_global` starts with an array of these, each followed by more. */
struct glibc_namespace {
    const struct link_map *first;
    unsigned count;
};

struct glibc_loader {
    const char *namespaces;
    size_t namespace_size;
    const size_t *namespaces_used;
    pthread_mutex_t *lock; /* dlopen and dlclose hold it. */
    const uint64_t *loads; /* Counts every object that was ever added to a list. */
};

enum { GLIBC_NAMESPACES = 16 };

static inline bool glibc_is_loader_lock(const pthread_mutex_t *mutex)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && mutex->__data.__list.__prev == 0 &&
           mutex->__data.__list.__next == 0;
}

/* After the array come the count of those in use, two or three locks, and the count of loads. */
static inline bool glibc_loader_find(char *state, size_t size, struct glibc_loader *loader)
{
    enum { STEP = GLIBC_NAMESPACES * sizeof(size_t) };
    for (size_t at = STEP; at + 4 * sizeof(pthread_mutex_t) <= size; at += STEP) {
        const size_t *used = (const size_t *)(state + at);
        pthread_mutex_t *locks = (pthread_mutex_t *)(state + at + sizeof *used);
        if (*used - 1 >= GLIBC_NAMESPACES || !glibc_is_loader_lock(&locks[0]) ||
            !glibc_is_loader_lock(&locks[1]))
            continue;
        /* No lock's word is as large as the count, which includes the program, libc and the loader.
         */
        bool has_third = locks[2].__data.__lock <= 2 && glibc_is_loader_lock(&locks[2]);
        *loader = (struct glibc_loader){state, at / GLIBC_NAMESPACES, used, locks,
                                        (const uint64_t *)&locks[2 + has_third]};
        return true;
    }
    return false;
}

static inline const struct glibc_namespace *glibc_namespace_at(const struct glibc_loader *loader,
                                                               size_t index)
{
    return (const struct glibc_namespace *)(loader->namespaces + index * loader->namespace_size);
}

#endif
