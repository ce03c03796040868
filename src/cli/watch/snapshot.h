/* snapshot.h: what `sonde watch` shows of a history's last seconds. Not signal-safe. */
#ifndef SONDE_CLI_WATCH_SNAPSHOT_H
#define SONDE_CLI_WATCH_SNAPSHOT_H

#include "history/read/curves.h"
#include "profile/metadata.h"

/* The curves go back this far. */
enum { WATCH_CURVE_SECONDS = 200 };

enum watch_topic { WATCH_CPU, WATCH_HEAP, WATCH_LOCKS, WATCH_TOPICS };

struct watch_row {
    const char *name; /* A function, and but for the CPU its nearest callers. */
    int64_t value;
};

struct watch_table {
    VEC(struct watch_row) rows; /* Those above 0, the largest first. */
    int64_t total;              /* Of the heap, it is growth less shrinkage. */
    struct intern names;
};

/* Empty when zeroed. */
struct watch_snapshot {
    struct metadata metadata;
    struct history_range window; /* Of the tables. Empty during the first second. */
    struct short_text clock;     /* At its end. */
    history_points points;
    const char *absences[CURVE_COUNT]; /* See curve_absence. */
    struct watch_table tables[WATCH_TOPICS];
};

struct watch_request {
    int64_t window_ns;
    int only_pid;     /* For the tables; or 0. */
    bool is_finished; /* Else the last step, which is still being filled, is left out. */
};

/* Fills a zeroed snapshot, which must be freed even on failure. The history needs only to reach a
 * step before the window: older points are copied from `earlier`. */
bool watch_snapshot_read(struct watch_snapshot *snapshot, const struct history *history,
                         struct watch_request request, const struct watch_snapshot *earlier,
                         struct error *err);

void watch_snapshot_free(struct watch_snapshot *snapshot);

#endif
