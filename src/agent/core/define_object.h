/* define_object.h: tells the collector which file an object is. */
#ifndef SONDE_AGENT_CORE_DEFINE_OBJECT_H
#define SONDE_AGENT_CORE_DEFINE_OBJECT_H

#include "agent/core/this_thread.h"

/* Signal-safe. Sends it unless this recording knows it. False if it could not be sent. */
bool define_object(struct recording *recording, const struct object *object,
                   enum priority priority);

/* Signal-safe. Asks for the unwind tables in its files, or takes them if they have come. Only an
 * allocation under heap-rate=1 waits for them, once, for a second at most. */
void request_unwind_tables(struct recording *recording, const struct object *object,
                           enum priority priority);

/* Signal-safe. Tells of the objects that have been unloaded since the last call. */
void report_unloaded_objects(void);

/* Not signal-safe. Finds the executable's path; call once, before the host can move. */
void executable_path_find(void);

/* Signal-safe. That path. */
const char *executable_path(void);

#endif
