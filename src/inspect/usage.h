/* usage.h: what the kernel says of a whole process. Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_USAGE_H
#define SONDE_INSPECT_USAGE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct resident_memory {
    int64_t bytes, anonymous_bytes;
};

/* Zero if /proc does not say, as when the process is on its way out. With `tries_others`, another
 * thread is asked if the first has ended. */
struct resident_memory usage_read_memory(pid_t pid, bool tries_others);

/* 0 if /proc does not say. */
int64_t usage_count_threads(pid_t pid);

/* A zombie has ended. */
bool usage_has_ended(pid_t pid);

/* Whether one of its first threads has this signal blocked and pending. */
bool usage_holds_signal(pid_t pid, int number);

#endif
