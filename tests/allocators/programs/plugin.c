#include <pthread.h>
#include <stdlib.h>

static void *volatile kept;

void plugin_release(void *block)
{
    free(block);
}

void plugin_keep(void)
{
    for (int i = 0; i < 30; i++) {
        kept = malloc(3000);
        if (i % 3 != 0)
            free(kept);
    }
}

static void *plugin_worker(void *unused)
{
    kept = calloc(7, 1000);
    return unused;
}

void plugin_run_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, plugin_worker, NULL) != 0 || pthread_join(thread, NULL) != 0)
        abort();
}
