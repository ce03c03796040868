/* ipc_ids.h: which pipe, socket pair or eventfd a descriptor is, so that a trace can tell who
 * woke a reader. Answers are looked up only while tracing, and then kept until the descriptor
 * is closed or replaced. Signal-safe. */
#ifndef SONDE_AGENT_SAMPLERS_IPC_IDS_H
#define SONDE_AGENT_SAMPLERS_IPC_IDS_H

#include "agent/core/recording.h"

/* The id of what is read from `fd`, or written to it; 0 if it is none. */
uint64_t ipc_id_read_by(int fd);
uint64_t ipc_id_written_by(int fd);

/* What a blocked writer waits for, and a read gives: room to write. 0 gives 0. */
static inline uint64_t ipc_id_room(uint64_t id)
{
    return id != 0 ? id ^ UINT64_C(1) << 40 : 0;
}

/* For ipc_id_forget. */
HIDDEN_EXTERN _Atomic bool ipc_ids_are_known;
void ipc_id_forget_known(int fd);

/* Call when `fd` is closed, or has become something else. */
static inline void ipc_id_forget(int fd)
{
    if (UNLIKELY(atomic_load_explicit(&ipc_ids_are_known, memory_order_relaxed)))
        ipc_id_forget_known(fd);
}

/* For when descriptors have changed out of sight. */
void ipc_ids_forget_all(void);

/* These two must be told at creation: the ends of a socket pair have different inodes, and
 * all eventfds have the same one. */
void ipc_id_add_socket_pair(const int fds[2]);
void ipc_id_add_event(int fd);

#endif
