/* diff.h: the parts of a diff's text and JSON that other reports share. Not signal-safe. */
#ifndef SONDE_REPORT_PRINT_DIFF_H
#define SONDE_REPORT_PRINT_DIFF_H

#include "base/json.h"
#include "report/diff.h"

/* "+23.0%", or "new". */
struct short_text print_growth(const struct change *change);

/* Writes the member "mean" of a diff that has means. */
void print_means_json(struct json *json, const struct diff *diff);

#endif
