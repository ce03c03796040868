/* source.h: where a module's file is to be found. */
#ifndef SONDE_SYMBOLS_COMMON_SOURCE_H
#define SONDE_SYMBOLS_COMMON_SOURCE_H

#include <stdint.h>
#include <sys/types.h>

/* Only `path` is needed. */
struct symbol_source {
    const char *path;     /* As the process saw it. "[vdso]" and "linux-vdso.so.1" are the vDSO. */
    const char *build_id; /* Lowercase hex. A file with another id is never used. */
    pid_t pid;            /* A process that maps it: its root and its deleted files are tried. */
    uint64_t mapped_at;   /* Any run-time address inside it, in that process. */
    /* CLOCK_REALTIME by which it was loaded, or 0. Without a build id, a file that was put there
     * later is never used. */
    int64_t loaded_ns;
};

#endif
