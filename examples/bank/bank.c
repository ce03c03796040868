/* A bank whose two threads take the same two locks in opposite orders, and so deadlock at once.
 * It runs until it is killed.
 *
 *   cc -g -pthread bank.c -o bank && sonde run -- ./bank
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

/* Makes certain what a real program leaves to chance: that both get their first lock. */
static pthread_barrier_t both_hold_one;

static void *transfer(void *unused)
{
    pthread_setname_np(pthread_self(), "teller");
    pthread_mutex_lock(&accounts_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&ledger_lock);
    pthread_mutex_unlock(&ledger_lock);
    pthread_mutex_unlock(&accounts_lock);
    return unused;
}

static void *audit(void *unused)
{
    pthread_setname_np(pthread_self(), "auditor");
    pthread_mutex_lock(&ledger_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&accounts_lock);
    pthread_mutex_unlock(&accounts_lock);
    pthread_mutex_unlock(&ledger_lock);
    return unused;
}

int main(void)
{
    pthread_t teller, auditor;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    if (pthread_create(&teller, NULL, transfer, NULL) != 0 ||
        pthread_create(&auditor, NULL, audit, NULL) != 0) {
        fputs("bank: cannot start a thread\n", stderr);
        return 1;
    }
    pthread_join(teller, NULL);
    pthread_join(auditor, NULL);
    return 0;
}
