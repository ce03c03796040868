/* Parks many threads and then says "parked". They wait in turn on a condition, whose stack the
 * agent takes; in read(), whose stack the collector unwinds; and in a call that has no wrapper.
 * usage: sleepers COUNT */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_barrier_t all_started;
static int silent_pipe[2];

static void *on_condition(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_barrier_wait(&all_started);
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&never, &lock);
    return unused;
}

static void *on_read(void *unused)
{
    char byte;
    pthread_barrier_wait(&all_started);
    return read(silent_pipe[0], &byte, 1) < 0 ? NULL : unused;
}

static void *on_bare_call(void *unused)
{
    pthread_barrier_wait(&all_started);
    syscall(SYS_ppoll, NULL, 0, NULL, NULL);
    return unused;
}

int main(int argc, char **argv)
{
    void *(*const kinds[])(void *) = {on_condition, on_read, on_bare_call};
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_started, NULL, count + 1);
    if (pipe(silent_pipe) != 0)
        return 1;
    for (pthread_t thread; count > 0; count--) {
        if (pthread_create(&thread, &small, kinds[count % 3], NULL) != 0)
            return 1;
    }
    pthread_barrier_wait(&all_started);
    puts("parked");
    fflush(stdout);
    pause();
}
