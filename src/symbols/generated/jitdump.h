/* jitdump.h: reads jit-PID.dump, in which a runtime lists its code with the times that it was made.
 * One thread at a time; not signal-safe. */
#ifndef SONDE_SYMBOLS_GENERATED_JITDUMP_H
#define SONDE_SYMBOLS_GENERATED_JITDUMP_H

#include "symbols/generated/code_table.h"

/* Zero it before the file's start. */
struct jitdump {
    bool has_header;
    bool is_malformed; /* Nothing more is read. */
    bool has_times;    /* Of CLOCK_MONOTONIC. If not, `when` is the position of a record's start. */
    struct {
        uint64_t code; /* Of the function that is loaded next, if its source was given. */
        int32_t line;
        char file[CODE_TABLE_MAX_NAME];
    } source;
};

/* Adds the records among the bytes at `position` of the file, and returns how far it has got. That
 * may be past `size`, since it skips the code. */
size_t jitdump_read(struct jitdump *dump, struct code_table *table, const char *bytes, size_t size,
                    int64_t position);

#endif
