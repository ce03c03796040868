/* perf_map.h: reads /tmp/perf-PID.map, whose lines are "START SIZE NAME" with numbers in hex.
 * One thread at a time; not signal-safe. */
#ifndef SONDE_SYMBOLS_GENERATED_PERF_MAP_H
#define SONDE_SYMBOLS_GENERATED_PERF_MAP_H

#include "symbols/generated/code_table.h"

enum { PERF_MAP_LONGEST_LINE = 64 << 10 };

/* Zero it before the file's start. */
struct perf_map {
    bool is_in_long_line;
    size_t bad_lines;
};

/* Adds the whole lines among the bytes at `position` of the file, and returns how far it has got.
 * An entry's `when` is the position of its line's end. */
size_t perf_map_read(struct perf_map *map, struct code_table *table, const char *bytes, size_t size,
                     int64_t position);

#endif
