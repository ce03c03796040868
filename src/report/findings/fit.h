/* fit.h: makes text fit a terminal's width, a character to a column. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_FIT_H
#define SONDE_REPORT_FINDINGS_FIT_H

#include "base/buffer.h"

/* The columns that valid UTF-8 takes. */
size_t fit_width(const char *text, size_t size);

/* Appends a function's name, printable and at most `columns` wide. It loses its template
 * arguments first, and then its start, since the end says most. Returns the width. */
size_t fit_name(struct buffer *out, const char *name, size_t columns);

/* Appends printable text and a newline, from column `indent`, breaking lines at spaces. */
void fit_paragraph(struct buffer *out, const char *text, size_t indent, size_t columns);

#endif
