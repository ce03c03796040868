/* describe.h: a survey in words, shared by the text dump, the JSON and the report.
 * Names are appended as they are, so escape the result where it is shown. May read debug files.
 * Needs `survey_lock`; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_DESCRIBE_H
#define SONDE_COLLECTOR_OUTPUT_DESCRIBE_H

#include "base/warnings.h"
#include "collector/sources/threads/survey.h"

/* Whether the row waits for a lock, rather than for an event. */
bool describe_is_locking(const struct row *row);

/* Whether the row's wait has a known start; otherwise `since_ns` is when it was first seen. */
bool describe_is_timed(const struct row *row);

/* 'thread 12 "worker"' */
void describe_thread(const struct row *row, struct buffer *out);

/* 'waits for mutex table_lock, held by thread 13 "flusher"'. Nothing if the state says all. */
void describe_wait(const struct survey *survey, const struct row *row, struct buffer *out);

/* "2 threads of bank (pid 11) wait for each other" */
void describe_deadlock(const struct survey *survey, const struct deadlock *deadlock,
                       struct buffer *out);

/* The thread, the first function on its stack that is not the runtime's, and its wait. */
void describe_member(const struct survey *survey, const struct row *row, struct buffer *out);

/* Adds a sentence for each thing that the survey could not see. */
void describe_limits(const struct survey *survey, struct warnings *notes);

#endif
