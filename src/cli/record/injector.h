/* injector.h: puts the agent into running processes, and takes its hooks out again.
 *
 * A process of its own does that. It finishes a stop that it has begun whatever happens to `sonde`,
 * and if that is killed, it leaves the processes by itself. One thread; not signal-safe.
 */
#ifndef SONDE_CLI_RECORD_INJECTOR_H
#define SONDE_CLI_RECORD_INJECTOR_H

#include "base/error.h"
#include "inspect/inject/inject.h"

/* Call it before any thread is started. NULL on failure. */
struct injector *injector_open(struct error *err);

enum inject_result injector_join(struct injector *injector, struct inject_target target,
                                 const struct wire_session *session);

/* Adds a process that has come by its agent in another way, as by a fork. */
void injector_add(struct injector *injector, struct inject_target target);

/* Leaves all of those and their descendants. Returns one whose hooks could not be removed, or 0.
 * Accepts NULL. */
pid_t injector_close(struct injector *injector);

#endif
