/* grid.h: the times at which a history's steps begin. Not signal-safe. */
#ifndef SONDE_HISTORY_FILE_GRID_H
#define SONDE_HISTORY_FILE_GRID_H

#include "history/file/entries.h"

#define HISTORY_STEP_NS NS_PER_S

/* Steps begin at each of `cuts`, and past the last one at each multiple of `step_ns`. That later
 * time has full detail. */
struct history_grid {
    int64_t step_ns;
    VEC(int64_t) cuts; /* Ascending. The first is where the history begins. */
    bool has_folded;   /* Some rare stacks have lost their callers or labels. */
};

static inline int64_t grid_begin_ns(const struct history_grid *grid)
{
    return grid->cuts.items[0];
}

static inline int64_t grid_detail_from_ns(const struct history_grid *grid)
{
    return grid->cuts.items[grid->cuts.count - 1];
}

/* The start of the step that holds a time, and its end. An earlier time is in the first step. */
int64_t grid_floor(const struct history_grid *grid, int64_t at_ns);
int64_t grid_next(const struct history_grid *grid, int64_t at_ns);

/* Fills the zeroed `coarse`. It has full detail from `detail_from_ns`, which starts a step, and
 * before that about `steps_per_doubling` steps for each doubling of the age at `end_ns`. */
void grid_coarsen(const struct history_grid *grid, int64_t detail_from_ns, int64_t end_ns,
                  int64_t steps_per_doubling, struct history_grid *coarse);

void grid_encode(const struct history_grid *grid, struct buffer *body);

/* Fills a zeroed grid, which must be freed even if the body is malformed. */
bool grid_decode(struct history_grid *grid, struct varint_reader body);

#endif
