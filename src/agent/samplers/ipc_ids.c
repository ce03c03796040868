/* Signal-safe. */
#include "agent/samplers/ipc_ids.h"

#include <sys/stat.h>

#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"

enum { MAX_FD = 65536, PEER_COUNT = 16384, NO_ID = 1 };

/* Inode numbers of pipes and sockets come from one 32-bit counter. */
#define SOCKET_BIT (UINT64_C(1) << 32)
#define EVENT_BIT (UINT64_C(1) << 62)

static _Atomic uint64_t known[MAX_FD];     /* What each reads: an id, NO_ID, or 0. */
static _Atomic uint64_t events[MAX_FD];    /* The eventfd that was last created there. */
static _Atomic uint64_t peers[PEER_COUNT]; /* A socket's inode above its peer's. */

HOT_DATA _Atomic bool ipc_ids_are_known;

static uint32_t peer_of(uint32_t inode)
{
    uint64_t pair = peers[inode % PEER_COUNT];
    return pair >> 32 == inode ? (uint32_t)pair : 0;
}

static uint64_t look_up(int fd)
{
    struct stat status = {0};
    if (KERNEL(fstat, fd, &status) != 0)
        return 0;
    uint32_t inode = (uint32_t)status.st_ino;
    if (S_ISFIFO(status.st_mode))
        return WIRE_IPC_ID | inode;
    if (S_ISSOCK(status.st_mode) && peer_of(inode) != 0)
        return WIRE_IPC_ID | SOCKET_BIT | inode;
    return (status.st_mode & S_IFMT) == 0 && events[fd] != 0 ? events[fd] : NO_ID;
}

uint64_t ipc_id_read_by(int fd)
{
    if ((unsigned)fd >= MAX_FD)
        return 0;
    uint64_t id = atomic_load_explicit(&known[fd], memory_order_relaxed);
    if (id == 0) {
        if (!ipc_ids_are_known)
            ipc_ids_are_known = true;
        known[fd] = id = look_up(fd);
    }
    return id == NO_ID ? 0 : id;
}

uint64_t ipc_id_written_by(int fd)
{
    uint64_t id = ipc_id_read_by(fd);
    if ((id & (SOCKET_BIT | EVENT_BIT)) != SOCKET_BIT)
        return id;
    return WIRE_IPC_ID | SOCKET_BIT | peer_of((uint32_t)id);
}

void ipc_id_forget_known(int fd)
{
    if ((unsigned)fd < MAX_FD && atomic_load_explicit(&known[fd], memory_order_relaxed) != 0)
        known[fd] = 0;
}

void ipc_ids_forget_all(void)
{
    kernel_zero(known, sizeof known);
    kernel_zero(events, sizeof events);
}

void ipc_id_add_socket_pair(const int fds[2])
{
    struct stat ends[2] = {0};
    for (int i = 0; i < 2; i++)
        KERNEL(fstat, fds[i], &ends[i]);
    for (int i = 0; i < 2; i++)
        peers[(uint32_t)ends[i].st_ino % PEER_COUNT] =
            ends[i].st_ino << 32 | (uint32_t)ends[1 - i].st_ino;
}

void ipc_id_add_event(int fd)
{
    if ((unsigned)fd < MAX_FD)
        events[fd] =
            WIRE_IPC_ID | EVENT_BIT | hash64((uint64_t)kernel_now() * MAX_FD + (unsigned)fd);
}
