/* thread_start.h: starts a thread that the agent knows from its first instruction. Not signal-safe.
 */
#ifndef SONDE_AGENT_HOOKS_THREAD_START_H
#define SONDE_AGENT_HOOKS_THREAD_START_H

#include <pthread.h>

/* As pthread_create, by way of `create`, which is that of any libc in the process. */
int thread_start_with(__typeof__(pthread_create) *create, pthread_t *thread,
                      const pthread_attr_t *attributes, void *(*routine)(void *), void *argument);

#endif
