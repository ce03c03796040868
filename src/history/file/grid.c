#include "history/file/grid.h"

/* The index of the last cut at or before the time, or 0. */
static size_t find_cut(const struct history_grid *grid, int64_t at_ns)
{
    size_t low = 0;
    for (size_t high = grid->cuts.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(grid->cuts.items[middle] <= at_ns ? &low : &high) = middle;
    }
    return low;
}

int64_t grid_floor(const struct history_grid *grid, int64_t at_ns)
{
    int64_t multiple_ns = at_ns - at_ns % grid->step_ns;
    return multiple_ns > grid_detail_from_ns(grid) ? multiple_ns
                                                   : grid->cuts.items[find_cut(grid, at_ns)];
}

int64_t grid_next(const struct history_grid *grid, int64_t at_ns)
{
    int64_t start_ns = grid_floor(grid, at_ns);
    return start_ns >= grid_detail_from_ns(grid)
               ? start_ns - start_ns % grid->step_ns + grid->step_ns
               : grid->cuts.items[find_cut(grid, start_ns) + 1];
}

/* Steps are powers of two and start at their own multiples, so that later ones hold them whole. */
void grid_coarsen(const struct history_grid *grid, int64_t detail_from_ns, int64_t end_ns,
                  int64_t steps_per_doubling, struct history_grid *coarse)
{
    *coarse = (struct history_grid){.step_ns = grid->step_ns, .has_folded = grid->has_folded};
    for (int64_t cut_ns = grid_begin_ns(grid); cut_ns < detail_from_ns;
         cut_ns = grid_next(grid, cut_ns)) {
        uint64_t wanted = (end_ns - cut_ns) / grid->step_ns / steps_per_doubling;
        int64_t length_ns = grid->step_ns << (63 - __builtin_clzll(wanted | 1));
        if (coarse->cuts.count == 0 || cut_ns % length_ns == 0)
            VEC_PUSH(&coarse->cuts, cut_ns);
    }
    VEC_PUSH(&coarse->cuts, detail_from_ns);
}

void grid_encode(const struct history_grid *grid, struct buffer *body)
{
    varint_put(body, grid->step_ns / HISTORY_TICK_NS);
    varint_put(body, grid->has_folded);
    int64_t last_ns = 0;
    VEC_EACH (cut_ns, &grid->cuts) {
        varint_put(body, (*cut_ns - last_ns) / HISTORY_TICK_NS);
        last_ns = *cut_ns;
    }
}

bool grid_decode(struct history_grid *grid, struct varint_reader body)
{
    uint64_t step = varint_get(&body);
    if (step == 0 || step > HISTORY_STEP_NS / HISTORY_TICK_NS)
        return false;
    grid->step_ns = (int64_t)step * HISTORY_TICK_NS;
    grid->has_folded = varint_get(&body) != 0;
    for (int64_t cut_ns = 0; body.at < body.end;) {
        uint64_t gap = varint_get(&body);
        if (gap >= (uint64_t)((HISTORY_TIME_LIMIT_NS - cut_ns) / HISTORY_TICK_NS) ||
            (gap == 0 && grid->cuts.count > 0))
            return false;
        cut_ns += (int64_t)gap * HISTORY_TICK_NS;
        VEC_PUSH(&grid->cuts, cut_ns);
    }
    return grid->cuts.count > 0 && !body.has_failed;
}
