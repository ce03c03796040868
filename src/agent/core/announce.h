/* announce.h: tells the collector which file an object is. */
#ifndef SONDE_AGENT_CORE_ANNOUNCE_H
#define SONDE_AGENT_CORE_ANNOUNCE_H

#include "agent/core/self.h"

/* Signal-safe. Sends it unless this recording knows it. False if it could not be sent. */
bool announce_object(struct recording *recording, const struct object *object,
                     enum priority priority);

/* Signal-safe. Asks for the unwind tables in its files, or takes them if they have come. Only an
 * allocation under heap-rate=1 waits for them, once, for a second at most. */
void announce_lack_of_tables(struct recording *recording, const struct object *object,
                             enum priority priority);

/* Signal-safe. Tells of the objects that have been unloaded since the last call. */
void announce_unloads(void);

/* Not signal-safe. Finds the executable's path; call once, before the host can move. */
void announce_start(void);

/* Signal-safe. That path. */
const char *announce_executable_path(void);

#endif
