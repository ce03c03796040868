/* target.h: looks at the file that an exec is about to run, since some loaders must not be given
 * the agent at all. Signal-safe, and safe in a vfork child. */
#ifndef SONDE_AGENT_START_TARGET_H
#define SONDE_AGENT_START_TARGET_H

#include <spawn.h>
#include <stdbool.h>

#include "wire/program.h"

struct target {
    int folder;       /* That of a relative path, or AT_FDCWD. With an empty path, the file. */
    const char *path; /* The host's, and perhaps a bad pointer. */
    bool is_searched; /* In PATH. */
    const posix_spawn_file_actions_t *actions; /* May be NULL. */
};

/* False if there is no such program. A script is of its interpreter's kind. */
bool target_inspect(const struct target *target, enum wire_program *kind);

#endif
