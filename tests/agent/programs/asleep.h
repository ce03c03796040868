/* asleep.h: for a thread that must know that another's wait has begun. */
#ifndef SONDE_TESTS_AGENT_PROGRAMS_ASLEEP_H
#define SONDE_TESTS_AGENT_PROGRAMS_ASLEEP_H

#include <fcntl.h>

#include "hosts/programs/common.h"

/* The number of the system call in which a thread of this process sleeps, or -1. */
static inline long sleeping_call(pid_t thread)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    int fd = open(text, O_RDONLY);
    CHECK(fd >= 0 && read(fd, text, sizeof text) > 0 && close(fd) == 0);
    return text[0] == 'r' ? -1 : strtol(text, NULL, 10);
}

#endif
