/* A library that holds a lock and no code, so that no stack passes through it. */
#include <pthread.h>

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

pthread_mutex_t *const library_lock_address = &library_lock;
