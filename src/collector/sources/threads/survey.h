/* survey.h: looks at several processes at once. Needs `survey_lock`, and a result is valid
 * while that is held. Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_THREADS_SURVEY_H
#define SONDE_COLLECTOR_SOURCES_THREADS_SURVEY_H

#include "collector/sources/threads/deadlock.h"
#include "collector/sources/threads/look.h"

/* Empty when zeroed. */
struct survey {
    struct rows rows; /* Process by process, threads before fibers. */
    struct deadlocks deadlocks;
};

/* Appends the rows of live processes. */
void survey_add_live(struct survey *survey, const process_list *processes, enum look_depth depth);

/* Appends the rows of the ended processes worth showing, as they were left: those that were
 * deadlocked, and unless `only_deadlocked` the first process and the last to end. */
void survey_add_ended(struct survey *survey, struct watchlist *list, pid_t pid,
                      bool only_deadlocked);

/* Frees the ended processes that survey_add_ended would not show. */
void survey_forget_ended(struct watchlist *list);

/* Surveys the processes whose long waits have changed, so that their holders and stacks are
 * known even if they are killed. Returns how many deadlocks they are in. */
size_t survey_check(struct watchlist *list);

void survey_free(struct survey *survey);

#endif
