/* loader_variables.h: LD_PRELOAD and its kin are meant for the system's loader and the profiled
 * program. The launcher hides them from the tarball's loader, and `sonde` shows them again.
 * Signal-safe. */
#ifndef SONDE_STANDALONE_LOADER_VARIABLES_H
#define SONDE_STANDALONE_LOADER_VARIABLES_H

#define LOADER_SHOWN '_'
#define LOADER_HIDDEN '\x1f'

/* Changes the byte after "LD" in place, so the environment keeps its size and order. */
static inline void loader_variables_mark(char **environment, char from, char to)
{
    for (char *entry; (entry = *environment) != 0; environment++)
        if (entry[0] == 'L' && entry[1] == 'D' && entry[2] == from)
            entry[2] = to;
}

#endif
