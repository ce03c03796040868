/* What the tests' programs take from a current glibc's headers. It comes before each of them when
 * it is built for another libc. */
#ifndef LIBC_GAPS_H
#define LIBC_GAPS_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

/* The C++ library's headers were configured for this machine's glibc. */
#ifdef __cplusplus
#include <bits/c++config.h>
#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
#undef _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK
#undef _GLIBCXX_USE_PTHREAD_RWLOCK_CLOCKLOCK
#endif

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef __NR_close_range
#define __NR_close_range 436
#endif

#ifndef __GLIBC__
#define ON_MUSL
#define __GLIBC_PREREQ(major, minor) 0
#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP                                                     \
    {                                                                                              \
        {                                                                                          \
            {                                                                                      \
                PTHREAD_MUTEX_RECURSIVE                                                            \
            }                                                                                      \
        }                                                                                          \
    }
#define PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP                                                    \
    {                                                                                              \
        {                                                                                          \
            {                                                                                      \
                PTHREAD_MUTEX_ERRORCHECK                                                           \
            }                                                                                      \
        }                                                                                          \
    }
#define pvalloc(size) valloc(((size) + getpagesize() - 1) & -getpagesize())
#define malloc_trim(padding) 0
#elif !__GLIBC_PREREQ(2, 27)
#define reallocarray(block, count, size)                                                           \
    (__builtin_mul_overflow_p(count, size, (size_t)0) ? (errno = ENOMEM, (void *)0)                \
                                                      : realloc(block, (count) * (size)))
#define memfd_create(name, flags) ((int)syscall(__NR_memfd_create, name, flags))
#endif

#if !__GLIBC_PREREQ(2, 34)
#define gettid() ((pid_t)syscall(__NR_gettid))
#define close_range(first, last, flags) ((int)syscall(__NR_close_range, first, last, flags))
#endif

#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        long result_;                                                                              \
        while ((result_ = (call)) == -1 && errno == EINTR)                                         \
            continue;                                                                              \
        result_;                                                                                   \
    })
#endif

#endif
