/* rights.h: keeps a less privileged process from using the collector's rights.
 * Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_RIGHTS_H
#define SONDE_INSPECT_RIGHTS_H

#include <sys/types.h>

#include "symbols/symbols.h"

struct rights {
    bool is_lower; /* It was seen as another user than ours or root, or without our capabilities. */
    uid_t uid;
    gid_t gid;
};

/* From the credentials of a socket's peer. */
struct rights rights_of_peer(uid_t uid, gid_t gid);

/* Whether the peer has all of the collector's rights now. */
bool rights_are_full(struct rights rights, pid_t pid);

/* As symbolizer_open, for a path that process `source->pid` gave. Unless that process is known to
 * have the collector's rights, it gets only a file that it maps or that its user may read. Where
 * its map cannot be read, naming the file's build id stands for mapping it. `executable` is the
 * path in its hello. Updates `rights`. */
struct symbol_module *rights_open_object(struct rights *rights, struct symbolizer *symbolizer,
                                         const struct symbol_source *source,
                                         const char *executable);

#endif
