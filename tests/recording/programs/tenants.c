/* Does one of everything under a label, and keeps a profile of its own. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "apart.h"
#include "sonde.h"

extern pthread_mutex_t *const library_lock_address;

static void *volatile kept;
static sem_t about_to_wait;

static APART void *waits_for_the_lock(__attribute__((unused)) void *unused)
{
    pthread_setname_np(pthread_self(), "waiter");
    sem_post(&about_to_wait);
    pthread_mutex_lock(library_lock_address);
    pthread_mutex_unlock(library_lock_address);
    return NULL;
}

static APART void shop_unlock(void)
{
    pthread_mutex_unlock(library_lock_address);
}

/* glibc's lock word is 2 once someone waits. */
static APART void holds_the_lock(void)
{
    pthread_t waiter;
    pthread_mutex_lock(library_lock_address);
    pthread_create(&waiter, NULL, waits_for_the_lock, NULL);
    sem_wait(&about_to_wait);
    while (__atomic_load_n(&library_lock_address->__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(1000);
    usleep(20000);
    shop_unlock();
    pthread_join(waiter, NULL);
}

static APART void opens_connections(void)
{
    for (uint64_t handle = 1; handle <= 5; handle++)
        sonde_resource_add("connections", handle, 10);
    sonde_resource_remove("connections", 2);
}

int main(void)
{
    sem_init(&about_to_wait, 0, 0);
    sonde_label_push("tenant", "outer");
    sonde_label_push("route", "/pay");
    sonde_label_push("tenant", "Zoë 東京");
    kept = malloc(12345);
    holds_the_lock();
    opens_connections();
    sonde_label_pop();
    kept = malloc(23456);
    return 0;
}
