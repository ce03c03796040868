#include "trace/slowest.h"

#include "base/map.h"
#include "trace/scan.h"

/* Gathers up to twice the limit, then keeps the longer half. */
struct ranking {
    trace_stretches *kept;
    int64_t floor;
};

/* A row's pieces since its last wait. */
struct open_stretch {
    struct trace_stretch whole;
    VEC(struct seen_piece {
        int64_t length;
        uint32_t stack;
    })
    seen;
};

struct slowest_search {
    const struct trace *trace;
    size_t limit;
    row_filter rows;
    struct ranking busy, waits, regions;
    VEC(struct open_stretch) running; /* By row. */
};

static int compare_stretches(const void *left, const void *right)
{
    const struct trace_stretch *a = left;
    const struct trace_stretch *b = right;
    int order = COMPARE(b->end - b->start, a->end - a->start);
    if (order != 0)
        return order;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->row, b->row);
}

static void trim(struct ranking *ranking, size_t limit)
{
    VEC_SORT(ranking->kept, compare_stretches);
    if (ranking->kept->count <= limit)
        return;
    ranking->kept->count = limit;
    ranking->floor = ranking->kept->items[limit].end - ranking->kept->items[limit].start;
}

static inline void offer(struct slowest_search *search, struct ranking *ranking,
                         const struct trace_stretch *stretch)
{
    if (stretch->end - stretch->start <= ranking->floor)
        return;
    VEC_PUSH(ranking->kept, *stretch);
    if (ranking->kept->count / 2 > search->limit)
        trim(ranking, search->limit);
}

static uint32_t heaviest_stack(const struct trace *trace, const struct open_stretch *stretch)
{
    struct map by_stack = {0};
    struct map by_function = {0}; /* Equal names of one trace are one string. */
    VEC_EACH (piece, &stretch->seen)
        map_insert(&by_stack, piece->stack)->value += piece->length;
    MAP_EACH (entry, &by_stack)
        map_insert(&by_function, (uintptr_t)trace_stack_summary(trace, entry->key))->value +=
            entry->value;
    uint32_t best = TRACE_NO_STACK;
    uint64_t most[2] = {0};
    VEC_EACH (piece, &stretch->seen) {
        uint64_t function =
            map_find(&by_function, (uintptr_t)trace_stack_summary(trace, piece->stack))->value;
        uint64_t own = map_find(&by_stack, piece->stack)->value;
        if (function > most[0] || (function == most[0] && own > most[1])) {
            best = piece->stack;
            most[0] = function;
            most[1] = own;
        }
    }
    map_free(&by_stack);
    map_free(&by_function);
    return best;
}

static inline void end_stretch(struct slowest_search *search, struct open_stretch *open)
{
    struct trace_stretch *stretch = &open->whole;
    struct ranking *ranking = stretch->reason == TRACE_BUSY ? &search->busy : &search->waits;
    if (open->seen.count > 0 && stretch->end - stretch->start > ranking->floor)
        stretch->stack = heaviest_stack(search->trace, open);
    offer(search, ranking, stretch);
    stretch->start = stretch->end;
    open->seen.count = 0;
}

static void take_span(void *context, const struct trace_span *span)
{
    struct slowest_search *search = context;
    if (!row_filter_has(&search->rows, span->row))
        return;
    struct open_stretch *running = VEC_AT(&search->running, span->row);
    struct trace_stretch stretch = {span->start, span->end,    span->row, span->stack,
                                    span->waker, span->reason, NULL};
    int64_t length = span->end - span->start;
    /* Time that is mostly unknown may have been either. */
    if (span->reason != TRACE_BUSY || span->in[TRACE_UNKNOWN] > length / 2) {
        end_stretch(search, running);
        if (span->reason != TRACE_BUSY)
            offer(search, &search->waits, &stretch);
        return;
    }
    if (span->in[TRACE_SYSCALL] > length / 2) {
        stretch.reason = TRACE_WAIT_SYSCALL;
        stretch.stack = span->blocked_stack;
    }
    if (running->whole.reason != stretch.reason)
        end_stretch(search, running);
    if (running->whole.start == running->whole.end)
        running->whole = stretch;
    running->whole.end = span->end;
    if (stretch.stack != TRACE_NO_STACK)
        VEC_PUSH(&running->seen, {length, stretch.stack});
}

static void take_mark(void *context, const struct trace_mark *mark)
{
    struct slowest_search *search = context;
    if (mark->kind == TRACE_MARK_REGION && row_filter_has(&search->rows, mark->row))
        offer(search, &search->regions,
              &(struct trace_stretch){mark->start, mark->end, mark->row, TRACE_NO_STACK,
                                      TRACE_NO_ROW, TRACE_BUSY, mark->text});
}

bool trace_slowest(const struct trace *trace, struct trace_selection selection, size_t limit,
                   struct trace_slowest *out, struct error *err)
{
    struct slowest_search search = {.trace = trace,
                                    .limit = limit,
                                    .busy = {.kept = &out->busy},
                                    .waits = {.kept = &out->waits},
                                    .regions = {.kept = &out->regions}};
    row_filter_fill(&search.rows, selection);
    struct trace_visitor visitor = {.span = take_span, .mark = take_mark, .context = &search};
    out->table = trace_scan(trace, selection.range, &visitor, err);
    VEC_EACH (running, &search.running) {
        end_stretch(&search, running);
        VEC_FREE(&running->seen);
    }
    trim(&search.busy, limit);
    trim(&search.waits, limit);
    trim(&search.regions, limit);
    VEC_FREE(&search.running);
    VEC_FREE(&search.rows);
    if (out->table == NULL)
        trace_slowest_free(out);
    return out->table != NULL;
}

void trace_slowest_free(struct trace_slowest *slowest)
{
    VEC_FREE(&slowest->busy);
    VEC_FREE(&slowest->waits);
    VEC_FREE(&slowest->regions);
    trace_table_destroy(slowest->table);
    slowest->table = NULL;
}
