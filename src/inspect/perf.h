/* perf.h: samples other processes' threads with perf events, which stop nothing and load nothing.
 *
 * A thread has an event on each CPU, which the threads and processes that it starts inherit. All
 * the events of one CPU share a ring. They end with this process, however that ends.
 * One thread at a time; not signal-safe.
 */
#ifndef SONDE_INSPECT_PERF_H
#define SONDE_INSPECT_PERF_H

#include "base/error.h"
#include "inspect/perf_record.h"
#include "tables/events.h"

struct perf_session;

/* Whether this process may sample that thread. Otherwise errno says why. */
bool perf_is_allowed(pid_t tid);

/* Maps the rings. With a period of 0 there are no samples, only the other records. NULL with errno
 * set on failure. With `leaves_room`, another session's rings fit in the memory that may be locked.
 */
struct perf_session *perf_open(int64_t period_ns, bool leaves_room);

/* Whether this machine has the event, and this user may sample it. The error names the cure. */
bool perf_check_event(const struct event_spec *event, struct error *err);

/* A session that samples that event. With `waits_for_exec` a thread is counted from its exec. */
struct perf_session *perf_open_event(const struct event_spec *event, bool waits_for_exec);

/* How often the event has happened, in threads that have ended too. */
int64_t perf_total(const struct perf_session *session);

/* Whether samples also fall in system time. That takes a privilege. */
bool perf_sees_kernel(const struct perf_session *session);

/* Starts sampling a thread. False with errno set; ESRCH if it has ended. */
bool perf_add_thread(struct perf_session *session, pid_t tid);

/* Closes the events of threads that have ended with all that they started. Their counts are lost to
 * perf_total. */
void perf_close_ended(struct perf_session *session);

/* Sleeps until a ring is filling, `fd` is readable or the time is up. Another thread may make the
 * other calls meanwhile. */
void perf_wait(struct perf_session *session, int fd, int timeout_ms);

/* Hands over what the rings hold, oldest first. A record lasts until `take` returns. */
void perf_read(struct perf_session *session,
               void (*take)(void *context, const struct perf_record *record), void *context);

/* Accepts NULL. */
void perf_close(struct perf_session *session);

#endif
