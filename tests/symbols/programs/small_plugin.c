/* A library that is quick to load by the thousand. */
#include <pthread.h>
#include <stdlib.h>

pthread_mutex_t plugin_lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

void allocate(size_t size)
{
    kept = malloc(size);
}
