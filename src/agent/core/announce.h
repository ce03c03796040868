/* announce.h: tells the collector which file an object is. */
#ifndef SONDE_AGENT_CORE_ANNOUNCE_H
#define SONDE_AGENT_CORE_ANNOUNCE_H

#include "agent/core/self.h"

/* Signal-safe. Sends it unless this recording knows it. False if it could not be sent. */
bool announce_object(struct recording *recording, const struct object *object,
                     enum priority priority);

/* Not signal-safe. Finds the executable's path; call once, before the host can move. */
void announce_start(void);

/* Signal-safe. That path. */
const char *announce_executable_path(void);

#endif
