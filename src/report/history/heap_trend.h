/* heap_trend.h: whether the live heap keeps growing. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_HEAP_TREND_H
#define SONDE_REPORT_HISTORY_HEAP_TREND_H

#include "history/read/curves.h"

enum heap_course {
    HEAP_UNREMARKABLE, /* It hardly grew, or it goes up and down. */
    HEAP_TOO_SHORT,    /* It rose, but too briefly or too little to tell. */
    HEAP_GROWING,
    HEAP_LEVELLED,
};

struct heap_trend {
    enum heap_course course;
    struct history_range range; /* In which it has grown, or has been level. */
    int64_t bytes_per_second;
    /* Of growth: where most of it was allocated. Other people's text; "" if unknown. */
    const char *site, *caller;
    int64_t grown_bytes, site_bytes;
    bool was_freed; /* Mostly, as the history ended. */
};

/* Fills the trend of a range. Its text is put in `storage`. */
bool heap_trend_find(const struct history *history, struct history_range range,
                     struct heap_trend *trend, struct arena *storage, struct error *err);

/* Appends "grows steadily by 2.00 MiB/s since 3s, 98% of it in remember", "has levelled off since
 * 12s" or the like; nothing if it is unremarkable. It is not yet printable. */
void heap_trend_put_text(struct buffer *out, const struct heap_trend *trend);

#endif
