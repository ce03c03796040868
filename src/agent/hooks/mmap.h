/* mmap.h: the calls that map memory, when they come through syscall(). Signal-safe. */
#ifndef SONDE_AGENT_HOOKS_MMAP_H
#define SONDE_AGENT_HOOKS_MMAP_H

/* Makes SYS_mmap, SYS_munmap or SYS_mremap, and records it. */
long mmap_raw_call(long number, long a, long b, long c, long d, long e, long f);

#endif
