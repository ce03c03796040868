/* curve_row.h: draws one curve of a history as a row of block characters. Not signal-safe. */
#ifndef SONDE_REPORT_HISTORY_CURVE_ROW_H
#define SONDE_REPORT_HISTORY_CURVE_ROW_H

#include "history/read/curves.h"

/* "CPU", "Heap", "Resident", "Allocating", "Lock delay" or "Threads". */
const char *curve_title(enum curve curve);

/* A level, or a sum for each second. A step that was cut short counts as a whole one, since a
 * single sample in it would make a huge rate. */
double curve_value(const struct history_point *point, enum curve curve);

/* Such a value as "85%", "12.0 MiB", "3.20 MiB/s", "40.0 ms/s" or "8". */
struct short_text curve_value_text(enum curve curve, double value);

/* Appends `width` characters for the time of the points, of which there is at least one. A column
 * shows its highest point, or its lowest if that is further from what is usual, so that neither a
 * spike nor a stall is lost. Zero is '_'. Returns the value of a full block, which is the highest.
 */
double curve_put_row(struct buffer *out, const struct history_point *points, size_t count,
                     enum curve curve, size_t width);

/* The median of the values. */
double curve_usual(const struct history_point *points, size_t count, enum curve curve);

/* Why a curve of the history says nothing, as in "off (cpu-hz is 0)"; or NULL. */
const char *curve_absence(const struct history *history, const history_points *points,
                          enum curve curve);

#endif
