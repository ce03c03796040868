/* leak_summary.h: what the profiles `lost` and `kept` say beside their stacks. Not signal-safe. */
#ifndef SONDE_PROFILE_LEAK_SUMMARY_H
#define SONDE_PROFILE_LEAK_SUMMARY_H

#include "base/buffer.h"
#include "base/warnings.h"
#include "profile/profile.h"

/* The route that answers with the samples of both, from one pause. */
#define LEAKS_ROUTE "leaks"

/* Every sample has this label, with one of the four values. The first two are in `lost`. */
#define LEAK_LABEL_VERDICT "verdict"
#define LEAK_DIRECT "direct"
#define LEAK_INDIRECT "indirect" /* Only lost blocks point to it. */
#define LEAK_KEPT "kept"
#define LEAK_UNDECIDED "undecided"

/* In `kept`. */
#define LEAK_LABEL_ROOT "root" /* "global", "frame", "thread-local", "kernel" or "mapping". */
#define LEAK_LABEL_REASON "reason"
#define LEAK_LABEL_ALLOCATED_BY "allocated_by" /* The start of the allocating stack, as text. */

/* In `lost`, the root of blocks without a stack. The leaf is their class or their size. */
#define FRAME_NAME_NOT_SAMPLED "[not sampled]"

/* Empty when zeroed. */
struct leak_summary {
    int64_t processes; /* That were checked. */
    int64_t paused_ns; /* The longest pause of any of them. */
    bool is_at_end;
    struct warnings notes; /* Whole sentences on what could not be seen. */
};

/* Adds it to the profile's comments, both for people and hidden. */
void leak_summary_write(const struct leak_summary *summary, struct profile *profile);

/* Adds a profile's to `summary`; both profiles of a check have the same. False if it has none. */
bool leak_summary_read(struct leak_summary *summary, const struct profile *profile);

/* Appends when the check was made and how long it paused the program, as a sentence. */
void leak_summary_put_pause(const struct leak_summary *summary, struct buffer *out);

#endif
