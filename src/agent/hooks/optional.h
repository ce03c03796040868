/* optional.h: the wrappers of functions that only some libraries have. They are not exported, or
 * a program that probes for one would find it where nothing stands behind it. */
#ifndef SONDE_AGENT_HOOKS_OPTIONAL_H
#define SONDE_AGENT_HOOKS_OPTIONAL_H

#include "agent/os/redirect.h"

SHARED const struct redirect optional_spawners[], optional_frees[];

#endif
