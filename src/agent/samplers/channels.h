/* channels.h: which pipe, socket pair or eventfd a descriptor is, so that a trace can tell who
 * woke a reader. Answers are looked up only while tracing, and then kept until the descriptor
 * is closed or replaced. Signal-safe. */
#ifndef SONDE_AGENT_SAMPLERS_CHANNELS_H
#define SONDE_AGENT_SAMPLERS_CHANNELS_H

#include "agent/core/recording.h"

/* The channel that reads from `fd` take from, or that writes to it feed; 0 if it is none. */
uint64_t channel_read_by(int fd);
uint64_t channel_written_by(int fd);

/* What a blocked writer waits for, and a read gives: room in the channel. 0 gives 0. */
static inline uint64_t channel_room(uint64_t channel)
{
    return channel != 0 ? channel ^ UINT64_C(1) << 40 : 0;
}

/* For channel_forget. */
SHARED _Atomic bool channels_are_known;
void channel_forget_known(int fd);

/* Call when `fd` is closed, or has become something else. */
static inline void channel_forget(int fd)
{
    if (UNLIKELY(atomic_load_explicit(&channels_are_known, memory_order_relaxed)))
        channel_forget_known(fd);
}

/* These two must be told at creation: the ends of a socket pair have different inodes, and
 * all eventfds have the same one. */
void channel_add_socket_pair(const int fds[2]);
void channel_add_event(int fd);

#endif
