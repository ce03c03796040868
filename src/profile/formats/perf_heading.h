/* perf_heading.h: the line that starts a sample in the text of `perf script`:
 *     COMMAND PID[/TID] [CPU] MODE DATE CLOCK TIME: PERIOD EVENT: … FRAME
 * -F can remove any part. Private to that reader; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_PERF_HEADING_H
#define SONDE_PROFILE_FORMATS_PERF_HEADING_H

#include "profile/formats/text_reader.h"

/* A space or a tab, and then an address aligned in 16 columns. */
enum { PERF_ADDRESS_WIDTH = 17 };

struct perf_word {
    const char *text;
    size_t length;
};

struct perf_heading {
    struct perf_word command, event;
    int64_t pid, period; /* -1 when absent. */
    const char *frame;   /* What follows the fields, from the sample's address if there is one. */
    bool has_time;
    bool has_address; /* `frame` starts with an address, aligned as perf aligns one. */
};

/* Takes the reader's line for a heading. Any line gives one, if only of a command. */
struct perf_heading perf_heading_parse(const struct text_reader *reader);

#endif
