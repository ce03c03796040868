#include "collector/budget.h"

#include <malloc.h>
#include <math.h>

#include "base/text.h"
#include "collector/state.h"
#include "collector/tracing/recorder.h"
#include "collector/tracing/tracing.h"

#define CHECK_INTERVAL_NS (20 * NS_PER_MS)

enum { MANY_ROWS = 32768, RECENT_S = 2, SMALLEST_TABLES = 2 << 20 };

/* Any save takes 1.5 MB, and reads over 1 MB of files that must stay in memory meanwhile. The rest
 * covers the kernel's counters, which lag by some hundreds of KB for each CPU. */
enum { SMALLEST_SAVE = 4 << 20 };

/* A live block's record, with its place in a table that is growing. */
enum { RECORD_BYTES = 96 };

struct budget budget_for(int64_t memory_limit, int64_t cgroup_limit)
{
    int64_t bytes = memory_limit / 8;
    if (cgroup_limit > 0 && cgroup_limit / 32 < bytes)
        bytes = cgroup_limit / 32 > SMALLEST_TABLES ? cgroup_limit / 32 : SMALLEST_TABLES;
    return (struct budget){.table_bytes = bytes};
}

static size_t table_bytes(struct collector *collector)
{
    size_t bytes = catalog_bytes(collector->catalog) + counters_bytes(&collector->counters) +
                   collector->heap.history.count * sizeof(struct heap_history);
    FEED_EACH (feed, collector)
        bytes += process_bytes(&feed->process);
    return bytes;
}

/* Returns whether any key has changed. */
static bool drop_ended_pids(struct tally *tally, int kind, const struct map *live)
{
    bool has_changed = false;
    VEC_EACH (row, &tally->rows) {
        if (row->key.pid == 0 || map_find(live, row->key.pid) != NULL)
            continue;
        has_changed = true;
        row->key.pid = 0;
        /* A lock's address means nothing without its process; a global's name does. */
        if (kind != TALLY_HEAP && WIRE_FRAME_OBJECT(row->key.detail) == 0)
            row->key.detail = 0;
    }
    return has_changed;
}

static void merge_ended_processes(struct collector *collector)
{
    struct map live = {0};
    map_insert(&live, collector->first.pid);
    FEED_EACH (feed, collector)
        map_insert(&live, feed->process.pid);
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        if (drop_ended_pids(&collector->counters.tallies[kind], kind, &live))
            heap_merge_rows(&collector->heap, kind);
        VEC_EACH (window, &collector->counters.windows[kind])
            if (drop_ended_pids(*window, kind, &live))
                free(tally_merge_rows(*window));
    }
    map_free(&live);
    collector->budget.rows_after_merge = counters_rows(&collector->counters);
}

struct ranked {
    double share;
    struct tally_key *key;
};

static int compare_ranks(const void *a, const void *b)
{
    return COMPARE(((const struct ranked *)a)->share, ((const struct ranked *)b)->share);
}

static void fold_key(struct catalog *catalog, struct tally_key *key)
{
    *key = (struct tally_key){
        .stack = catalog_fold_stack(catalog, key->stack),
        .process = key->process,
        .pid = key->pid,
        .word = key->word,
        .reason = key->reason,
        .futex_stack = key->futex_stack,
    };
}

/* A row is rare if it is a small part of the total, of what is live and of the peak alike. */
static void fold_rare_rows(struct collector *collector, struct tally *tally)
{
    double total = 1;
    double live = 1;
    VEC_EACH (row, &tally->rows) {
        total += fabs(row->total.amount);
        live += fabs(row->live.amount);
    }
    VEC(struct ranked) ranks = {0};
    VEC_EACH (row, &tally->rows) {
        double share = fabs(row->total.amount) / total + fabs(row->live.amount) / live;
        if (tally == &collector->counters.tallies[TALLY_HEAP])
            share += heap_at_peak(&collector->heap, row - tally->rows.items).amount /
                     (collector->heap.peak + 1);
        VEC_PUSH(&ranks, {share, &row->key});
    }
    VEC_SORT(&ranks, compare_ranks);
    for (size_t i = 0; i < ranks.count / 2; i++)
        fold_key(collector->catalog, ranks.items[i].key);
    VEC_FREE(&ranks);
}

static void mark_rows(const struct tally *tally, struct map *kept)
{
    VEC_EACH (row, &tally->rows) {
        map_insert(kept, row->key.stack);
        map_insert(kept, row->key.futex_stack);
    }
}

static void forget_unused_stacks(struct collector *collector)
{
    struct map kept = {0};
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        mark_rows(&collector->counters.tallies[kind], &kept);
        VEC_EACH (window, &collector->counters.windows[kind])
            mark_rows(*window, &kept);
    }
    int64_t since = (collector->now_ns - collector->wishes.flight_ns) / NS_PER_S - RECENT_S;
    FEED_EACH (feed, collector)
        process_mark_stacks(&feed->process, since > 0 ? since : 0, &kept);
    FEED_EACH (feed, collector)
        process_keep_stacks(&feed->process, &kept);
    catalog_keep_stacks(collector->catalog, &kept);
    map_free(&kept);
}

static void fold(struct collector *collector, size_t bytes)
{
    struct counters *counters = &collector->counters;
    size_t few_rows = counters_rows(counters) / TALLY_KIND_COUNT / 2 + 64;
    for (int kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        if (counters->tallies[kind].rows.count > few_rows) {
            fold_rare_rows(collector, &counters->tallies[kind]);
            heap_merge_rows(&collector->heap, kind);
        }
        VEC_EACH (window, &counters->windows[kind]) {
            if ((*window)->rows.count > few_rows) {
                fold_rare_rows(collector, *window);
                free(tally_merge_rows(*window));
            }
        }
    }
    forget_unused_stacks(collector);
    malloc_trim(0);
    collector->budget.last_fold_ns = collector->now_ns;
    collector->budget.bytes_after_fold = table_bytes(collector);
    collector_log(collector, "folded rare stacks: %s became %s", text_bytes((int64_t)bytes).text,
                  text_bytes((int64_t)collector->budget.bytes_after_fold).text);
}

size_t budget_trace_bytes(const struct collector *collector)
{
    return collector->budget.table_bytes;
}

size_t budget_answer_bytes(const struct collector *collector)
{
    return collector->budget.table_bytes;
}

size_t budget_save_bytes(struct collector *collector)
{
    size_t bytes = SMALLEST_SAVE + 2 * table_bytes(collector);
    const struct recorder *tracer = collector_part_state(collector, &tracing_part);
    VEC_EACH (take, &tracer->takes)
        bytes += *take == tracer->flight || *take == tracer->run ? (*take)->reel.bytes : 0;
    return bytes;
}

static void limit_live_blocks(struct collector *collector)
{
    collector->heap.record_limit = collector->budget.table_bytes / RECORD_BYTES;
    if (collector->heap.joins == 0 || collector->budget.has_grouped)
        return;
    collector->budget.has_grouped = true;
    collector_warn(collector, "There were too many live blocks to follow each, so small ones were "
                              "grouped. What was allocated is unchanged, but where only some of a "
                              "stack's blocks were freed, what is live is an estimate. Raise "
                              "heap-rate or memory-limit.");
}

void budget_keep(struct collector *collector)
{
    limit_live_blocks(collector);
    struct budget *budget = &collector->budget;
    size_t rows = counters_rows(&collector->counters);
    if (collector->now_ns - budget->last_check_ns < CHECK_INTERVAL_NS)
        return;
    budget->last_check_ns = collector->now_ns;
    if (catalog_is_spent(collector->catalog))
        collector_warn(collector, "The recording has seen more files or stacks than it can number, "
                                  "so new ones are [unknown] or [folded]. Start a new recording.");
    if (rows > MANY_ROWS && rows > 2 * budget->rows_after_merge)
        merge_ended_processes(collector);

    /* What could not be folded last time is tried again only once it has aged. */
    size_t bytes = table_bytes(collector);
    bool may_gain = bytes > budget->bytes_after_fold + budget->table_bytes / 4 ||
                    (bytes > budget->bytes_after_fold &&
                     collector->now_ns - budget->last_fold_ns > RECENT_S * NS_PER_S);
    if (bytes > budget->table_bytes && may_gain) {
        merge_ended_processes(collector);
        fold(collector, bytes);
    }
}
