/* image.h: the code of a process that the agent is to enter, and what its threads are in.
 * One thread at a time; not signal-safe. */
#ifndef SONDE_INSPECT_INJECT_IMAGE_H
#define SONDE_INSPECT_INJECT_IMAGE_H

#include "base/proc.h"
#include "inspect/remote_unwind.h"
#include "symbols/symbols.h"

/* Set the first three in a zeroed one. */
struct image {
    struct symbolizer *symbolizer;
    pid_t pid;
    int memory; /* /proc/PID/mem. */
    struct proc_map map;
    VEC(struct image_object) objects;
    /* libc's. */
    uint64_t signal_return, dlopen, dladdr, syscall;
    uint64_t dlerror;         /* Or 0, if this `dlopen` leaves no message. */
    uint32_t dlopen_mode;     /* To be added to the usual flags. */
    struct span loader_state; /* Its locks are in here. */
    bool is_musl;
};

enum image_kind { IMAGE_USABLE, IMAGE_NO_LIBC, IMAGE_UNKNOWN_LIBC };

/* Reads the map, and fills in libc's addresses. */
enum image_kind image_read(struct image *image);

/* The agent's ELF entry address, or 0 if the map has no agent. */
uint64_t image_agent_entry(const struct image *image);

/* Reads the map again. Returns whether it has the agent. */
bool image_find_agent(struct image *image);

/* What a thread's stack rules out. */
struct image_verdict {
    bool may_load;        /* It is not in the allocator, the loader, or work of libc's. */
    bool needs_registers; /* Only part of the stack was seen, and that part would do. */
    bool may_restore;     /* It is not running the agent's code. */
    bool is_in_handler;
};

/* `is_asleep` says that it waits in a system call. Files are not opened while the thread is held:
 * the verdict is then no, and image_open_wanted prepares for the next time. */
struct image_verdict image_judge(struct image *image, struct remote_thread thread, bool is_asleep,
                                 bool is_held);
void image_open_wanted(struct image *image);

void image_free(struct image *image);

#endif
