/* history_findings.h: what a history adds to a recording's findings. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_HISTORY_FINDINGS_H
#define SONDE_REPORT_HISTORY_HISTORY_FINDINGS_H

#include "history/read/range.h"
#include "report/findings/findings.h"

/* A shorter run has nothing to add, so its history need not be opened. */
#define HISTORY_FINDINGS_SHORTEST_NS (3 * NS_PER_S)

/* Adds the range's worst episode, and the heap's trend. `source` is as episode_put_command takes
 * it, and `options` are those of the findings. */
bool history_findings_add(struct findings *findings, const struct history *history,
                          struct history_range range, const char *source,
                          const struct findings_options *options, struct error *err);

#endif
