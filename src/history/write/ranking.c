#include "history/write/ranking.h"

#include <math.h>

/* What is live now may have been allocated too slowly to stand out in any chunk. */
enum { VOTES_OF_TOTALS = 16 };

struct rank {
    double score;
    uint32_t series;
};

struct ballot {
    history_entries entries;
    double sums[HISTORY_MAX_TYPES];
};

static void collect(void *context, const struct history_entry *entry)
{
    struct ballot *ballot = context;
    VEC_PUSH(&ballot->entries, *entry);
    for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
        ballot->sums[type] += fabs((double)entry->values[type]);
}

/* Empties the ballot. */
static void count_votes(struct ballot *ballot, double votes, struct rank *ranks)
{
    double weights[HISTORY_MAX_TYPES];
    for (size_t type = 0; type < HISTORY_MAX_TYPES; type++) {
        weights[type] = votes / fmax(ballot->sums[type], 1);
        ballot->sums[type] = 0;
    }
    VEC_EACH (entry, &ballot->entries)
        for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
            ranks[entry->series].score += fabs((double)entry->values[type]) * weights[type];
    ballot->entries.count = 0;
}

static int compare_ranks(const void *a, const void *b)
{
    const struct rank *first = a;
    const struct rank *second = b;
    return first->score != second->score ? COMPARE(second->score, first->score)
                                         : COMPARE(second->series, first->series);
}

uint32_t *history_rank_series(const struct history_writer *writer)
{
    const struct history *history = writer->history;
    size_t count = history->names.series.count;
    struct rank *ranks = xcalloc(count, sizeof *ranks);
    struct ballot ballot = {0};
    struct chunk_reader reader = {0};
    VEC_EACH (chunk, &history->chunks) {
        /* A damaged chunk has no say. */
        if (chunk->header.type == HISTORY_ENTRIES)
            history_read_chunk(history, chunk, &reader, collect, &ballot, NULL);
        count_votes(&ballot, 1, ranks);
    }
    for (size_t kind = 1; kind < history->names.kinds.count; kind++) {
        for (size_t series = 1; series < count; series++) {
            if (history->names.series.items[series].kind != kind)
                continue;
            struct history_entry total = {.series = series};
            for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
                total.values[type] = writer->totals.items[series].values[type];
            collect(&ballot, &total);
        }
        count_votes(&ballot, VOTES_OF_TOTALS, ranks);
    }
    chunk_reader_free(&reader);
    VEC_FREE(&ballot.entries);

    for (size_t series = 0; series < count; series++)
        ranks[series].series = series;
    qsort(ranks + 1, count - 1, sizeof *ranks, compare_ranks);
    uint32_t *ranked = xcalloc(count, sizeof *ranked);
    for (size_t i = 1; i < count; i++)
        ranked[i - 1] = ranks[i].series;
    free(ranks);
    return ranked;
}
