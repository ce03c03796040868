/* Sets errno and reads it back only after computing, allocating, mapping and taking
 * contended locks, as error paths that clean up before reporting do. */
#include "common.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

#define KEEPS_ERRNO(statement)                                                                     \
    do {                                                                                           \
        *(volatile int *)&errno = EDOM;                                                            \
        statement;                                                                                 \
        CHECK(*(volatile int *)&errno == EDOM);                                                    \
    } while (0)

static void step(void)
{
    void *block;
    KEEPS_ERRNO(spin(20000));
    KEEPS_ERRNO(block = malloc(3000));
    KEEPS_ERRNO(block = realloc(block, 300000));
    KEEPS_ERRNO(free(block));
    KEEPS_ERRNO(block = calloc(10, 100));
    KEEPS_ERRNO(free(block));
    KEEPS_ERRNO(block = map_anonymous(65536, PROT_READ));
    KEEPS_ERRNO(munmap(block, 65536));
    KEEPS_ERRNO(pthread_mutex_lock(&mutex));
    KEEPS_ERRNO(spin(5000));
    KEEPS_ERRNO(pthread_mutex_unlock(&mutex));
    KEEPS_ERRNO(pthread_rwlock_wrlock(&rwlock));
    KEEPS_ERRNO(spin(5000));
    KEEPS_ERRNO(pthread_rwlock_unlock(&rwlock));
}

int main(void)
{
    int errno_at_start = errno;
    struct crew workers;
    crew_start(&workers, 3, step);
    FOR_SECONDS (1.2)
        step();
    crew_stop(&workers);
    CHECK(errno_at_start == 0); /* ISO C promises this. */
    return report_ok();
}
