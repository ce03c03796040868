/* Says which of its arguments name a function, by dlsym and by weak references. */
#include <dlfcn.h>
#include <stdio.h>

/* clang-format off */
#define EACH_NAME(X)                                                                               \
    X(pthread_create)                                                                              \
    X(pthread_cond_clockwait) X(close_range) X(execveat) X(reallocarray) X(timer_settime)          \
        X(pvalloc) X(thrd_create) X(pthread_mutex_lock) X(read)
/* clang-format on */

#define DECLARE(name) extern char weak_##name[] __asm__(#name) __attribute__((weak));
#define SHOW(name) printf("weak %s %d\n", #name, weak_##name != NULL);

EACH_NAME(DECLARE)

int main(int argc, char **argv)
{
    EACH_NAME(SHOW)
    for (int i = 1; i < argc; i++)
        printf("dlsym %s %d\n", argv[i], dlsym(RTLD_DEFAULT, argv[i]) != NULL);
    return 0;
}
