/* profiles.h: the profile of any range of a history. Not signal-safe.
 *
 * Types that add up count what happened in the range, and levels, such as inuse_space, are as they
 * were at its end. The caller owns each profile returned; NULL is a failure.
 */
#ifndef SONDE_HISTORY_READ_PROFILES_H
#define SONDE_HISTORY_READ_PROFILES_H

#include "base/option.h"
#include "history/read/range.h"
#include "profile/profile.h"

/* Appends the names of the profiles that it has, which last as long as `storage`. */
void history_profile_names(const struct history *history, text_list *names, struct arena *storage);

/* One with its sample types and comments, and no samples. */
struct profile *history_empty_profile(const struct history *history, const char *wanted,
                                      struct error *err);

/* The range is fitted to the steps (history_fit_range). A comment and the metadata say which range
 * it is; `range_notes` there says so if that is not the one that was asked for. */
struct profile *history_profile(const struct history *history, const char *name,
                                struct history_range range, struct error *err);

/* One CPU sample. */
struct timed_sample {
    int64_t at_ns;
    int64_t cpu_ns;  /* What it stands for. */
    uint32_t sample; /* Its stack and labels: an index in the profile. */
    uint32_t tid;
};

typedef VEC(struct timed_sample) timed_samples;

/* The `cpu` profile of the range, and its samples one by one in the order of time. The samples of
 * coarser time have lost their own times and threads: each stack has one for each step, at that
 * step's start and with `tid` 0. Removing a sample from the profile spoils the indexes. */
struct profile *history_timed_profile(const struct history *history, struct history_range range,
                                      timed_samples *samples, struct error *err);

/* Adds the CPU time of the samples that have their own times to `count` cells of `cell_ns` each,
 * the first of which begins at `from_ns`. */
bool history_count_cpu(const struct history *history, int64_t from_ns, int64_t cell_ns,
                       int64_t *cells, size_t count, struct error *err);

#endif
