/* frames.h: numbers the things that a report has rows for.
 *
 * A frame is a function, a file, a line or an address, as the granularity says. Each location of
 * the profile is a run of frames, one for each function inlined there. Not signal-safe.
 */
#ifndef SONDE_REPORT_FRAMES_H
#define SONDE_REPORT_FRAMES_H

#include "profile/profile.h"
#include "report/options.h"

struct frame {
    const char *name; /* As reports show it: "main", "main a.c:12", "[libc.so.6]". */
    /* What the granularity leaves out is "" or 0. */
    const char *function, *file;
    uint64_t address;
    int32_t line, column;
    /* From the first place where it was seen, at any granularity. */
    const char *source_file, *binary;
    const char *filter_text; /* What a filter must match to pick it, as in the profile; or "". */
    int32_t source_line, start_line;
};

struct frame_table {
    VEC(struct frame) frames;
    uint32_t *starts;   /* Location i is runs[starts[i]] up to runs[starts[i + 1]]; never empty. */
    VEC(uint32_t) runs; /* Indexes of frames, outermost first: all but the first are inlined. */
    struct intern texts;
};

/* Fills a zeroed table, which borrows text from the profile. */
void frame_table_build(struct frame_table *table, const struct profile *profile,
                       const struct view_options *options);

void frame_table_free(struct frame_table *table);

#endif
