/* lines.h: reads the tables that map a code object's instructions to lines.
 * Signal-safe if the reader is. */
#ifndef SONDE_PYTHON_LINES_H
#define SONDE_PYTHON_LINES_H

#include "python/reader.h"
#include "unwind/generated/layouts.h"
#include "unwind/span.h"

/* Adds to `*line`, the code's first, what gives the line of the instruction `offset` bytes into
 * it. One without a line gets that of the last that has one. False if `table` cannot be read. */
bool python_find_line(const struct python_reader *reader, unsigned minor, struct span table,
                      int64_t offset, int64_t *line);

/* The same for a table that may be read in place. The answer is kept in `memos`, which has
 * GENERATED_MEMOS entries, under a hash of the table: its address may come to be another's. */
bool python_recall_line(struct generated_memo *memos, const struct python_reader *reader,
                        unsigned minor, struct span table, int64_t offset, int64_t *line);

#endif
