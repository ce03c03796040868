/* ranking.h: which series of a history are most worth keeping. Not signal-safe. */
#ifndef SONDE_HISTORY_WRITE_RANKING_H
#define SONDE_HISTORY_WRITE_RANKING_H

#include "history/file/writer.h"

/* The numbers of all series but 0, the most telling first. Each chunk has one vote, which its
 * series share by their values, so one that stood out for a moment ranks high, and newer time
 * counts for more. The totals have a vote too. Release with free(). */
uint32_t *history_rank_series(const struct history_writer *writer);

#endif
