/* overview.h: what `sonde history` shows of a range, as text or JSON. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_OVERVIEW_H
#define SONDE_REPORT_HISTORY_OVERVIEW_H

#include "report/history/episodes.h"
#include "report/history/heap_trend.h"
#include "report/print/text_output.h"

struct history_overview {
    const struct history *history;
    struct episodes episodes;
    struct heap_trend heap;
};

/* The history must outlive it. Free it in any case. */
bool overview_read(struct history_overview *overview, const struct history *history,
                   struct history_range range, struct error *err);
void overview_free(struct history_overview *overview);

/* `source` is for the commands, as episode_put_command takes it. In JSON, NULL leaves those out. */
void overview_print(struct text_output *output, const struct history_overview *overview,
                    const char *source, size_t columns);
void overview_put_json(struct buffer *out, const struct history_overview *overview,
                       const char *source);

#endif
