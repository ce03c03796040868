/* A program without libpthread loads a plugin that starts a thread and keeps it waiting. With
 * PLUGIN, this is that plugin. */
#ifdef PLUGIN
#include "hosts/programs/common.h"
#include "support/mutex_sleeper.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *late_waiter(void *unused)
{
    pthread_mutex_lock(&mutex);
    keep(malloc(4321));
    pthread_mutex_unlock(&mutex);
    return unused;
}

void late_holder(void);

void late_holder(void)
{
    pthread_mutex_lock(&mutex);
    pthread_t thread = start_thread(late_waiter, NULL);
    while (!mutex_has_sleeper(&mutex))
        usleep(200);
    usleep(50000);
    pthread_mutex_unlock(&mutex);
    join_thread(thread);
}
#else
#include <dlfcn.h>

int main(int argc, char **argv)
{
    ((void (*)(void))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "late_holder"))();
    return 0;
}
#endif
