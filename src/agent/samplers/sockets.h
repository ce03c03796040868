/* sockets.h: the descriptors that are known to be non-blocking sockets. A call on one cannot
 * wait, so its wrapper is a jump, which is most of what an event loop pays.
 *
 * Only sockets that were seen being made count, since those are closed by close(), which is seen
 * too; a file may go by fclose. Any other descriptor is merely timed. Signal-safe.
 */
#ifndef SONDE_AGENT_SAMPLERS_SOCKETS_H
#define SONDE_AGENT_SAMPLERS_SOCKETS_H

#include <stdatomic.h>

#include "agent/os/kernel.h"

enum { SOCKETS_MAX_FD = 1 << 17 };
enum socket_state { SOCKET_UNKNOWN, SOCKET_BLOCKING, SOCKET_NONBLOCKING };
HIDDEN_EXTERN _Atomic uint8_t socket_states[SOCKETS_MAX_FD];

static inline enum socket_state socket_state(int fd)
{
    return (unsigned)fd < SOCKETS_MAX_FD
               ? atomic_load_explicit(&socket_states[fd], memory_order_relaxed)
               : SOCKET_UNKNOWN;
}

/* Accepts any number, a failed call's too. Returns it. */
static inline int socket_set_state(int fd, enum socket_state state)
{
    if ((unsigned)fd < SOCKETS_MAX_FD && socket_state(fd) != state)
        atomic_store_explicit(&socket_states[fd], state, memory_order_relaxed);
    return fd;
}

/* The same for one that was unknown. No known one is above `sockets_highest`. */
int sockets_add(int fd, enum socket_state state);
HIDDEN_EXTERN _Atomic int sockets_highest;

/* For any descriptor that was found to be non-blocking. Attaching finds sockets that are open. */
void sockets_note_nonblocking(int fd);

#endif
