/* tracks.h: a view's samples by thread and time, for viewers with a time axis. Not signal-safe. */
#ifndef SONDE_REPORT_TIMED_TRACKS_H
#define SONDE_REPORT_TIMED_TRACKS_H

#include "history/read/curves.h"
#include "history/read/profiles.h"
#include "report/view.h"

/* When the samples of a `cpu` profile were taken. Empty when zeroed. */
struct sample_times {
    timed_samples samples;
    struct history_range range;
    history_points curves;
    size_t stack_count;
};

/* Call before any filter. It overwrites the profile's counts with the samples' indexes, which
 * then follow them through the filters. */
void sample_times_mark(struct sample_times *times, struct profile *profile);

void sample_times_free(struct sample_times *times);

/* One thread. Its samples are in the order of time, which counts from the range's start. Their
 * `sample` is an index in the view, and `cpu_ns` is in the view's unit, whichever that is. */
struct sample_track {
    const char *name, *process;
    int64_t pid, total;
    uint32_t tid; /* 0 if its samples have no times or threads of their own. */
    const struct timed_sample *samples;
    size_t count;
};

struct sample_tracks {
    const struct view *view;
    const struct sample_times *times; /* Or NULL. */
    VEC(struct sample_track) tracks;  /* Never empty. By process, and then by thread. */
    timed_samples storage;
    char *title;
    int64_t period_ns;
    bool is_one_process;
};

/* Without `times` there is one track, of every stack. The tracks take over the samples of `times`,
 * and borrow the rest of it and the view. */
void sample_tracks_build(struct sample_tracks *tracks, const struct view *view,
                         struct sample_times *times, struct warnings *warnings);

void sample_tracks_free(struct sample_tracks *tracks);

/* Appends the Firefox Profiler's processed format. */
void firefox_write(const struct sample_tracks *tracks, struct buffer *out);

/* Appends speedscope's format. Fails on negative values, which that cannot hold. */
bool speedscope_write(const struct sample_tracks *tracks, struct buffer *out, struct error *err);

#endif
