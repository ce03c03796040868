/* runs.h: the runs on the two sides of a comparison: what each measured, how each ended, and how
 * far their means can be trusted. Not signal-safe. */
#ifndef SONDE_REPORT_RUNS_H
#define SONDE_REPORT_RUNS_H

#include "report/view.h"

enum run_side { SIDE_BASE, SIDE_NEW, SIDE_COUNT };

struct measured_run {
    char *name, *type, *unit;
    double value, variance; /* Of the samples that the filters left. */
    double whole;           /* The same without the filters. */
    double exact;           /* The kernel's figure for `value`, or 0 if there is none. */
    int64_t range_ns;       /* Its length, if it is a range of a history; else 0. */
    bool is_filtered;       /* Some option chooses among the samples. */
    bool was_stopped;       /* By a signal such as SIGTERM, as a server is. */
    bool has_exited;
    char *trouble; /* What went wrong in the program, as the rest of a sentence; or NULL. */
    char *flaw;    /* Why `value` says little of the program, in the same form; or NULL. */
};

/* Empty when zeroed. */
struct run_set {
    VEC(struct measured_run) sides[SIDE_COUNT];
};

/* Measures one profile as `options` show it. `is_folder` says that it came from a recording's
 * folder, which is whole only once the program has ended. */
bool runs_add(struct run_set *runs, enum run_side side, const char *name, bool is_folder,
              const struct profile *profile, const struct view_options *options, struct error *err);

/* Makes the side's last run a range of a history. How its program ended is then beside the point.
 */
void runs_mark_range(struct run_set *runs, enum run_side side, int64_t length_ns);

void runs_free(struct run_set *runs);

/* The means of the two sides, in the view's unit. */
struct run_means {
    size_t count[SIDE_COUNT];
    double mean[SIDE_COUNT];
    double measuring[SIDE_COUNT]; /* The variance of each mean that measuring alone causes. */
    double squares[SIDE_COUNT];   /* The sum of the runs' squared distances from their mean. */
    bool is_exact;                /* From the kernel's clocks, not from samples. */
    bool is_share;                /* Each run was scaled to the base's total. */
};

/* Each side must have a run. */
struct run_means runs_means(const struct run_set *runs, const char *unit, bool normalize);

/* Whether all are ranges, the sides' mean `lengths` differ, and what the view shows adds up over
 * time. */
bool runs_differ_in_length(const struct run_set *runs, const struct run_means *means,
                           const struct view *view, int64_t lengths[SIDE_COUNT]);

/* How far one run may be from the truth, as a share of it; 0 with one run a side. */
double runs_relative_margin(const struct run_means *means);

/* How far `new - factor * base` may be from the truth: chance passes it one time in forty in each
 * direction. */
double runs_margin(const struct run_means *means, double factor);

#endif
