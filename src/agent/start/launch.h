/* launch.h: starts a collector for this process. */
#ifndef SONDE_AGENT_START_LAUNCH_H
#define SONDE_AGENT_START_LAUNCH_H

#include "wire/session.h"

/* Not signal-safe. Runs `sonde collect` and waits for its session; `settings` may be NULL. The
 * host gets no child and no SIGCHLD. Failures go to failure.h. */
bool launch_collector(const char *settings, struct wire_session *session);

#endif
