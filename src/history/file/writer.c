#include "history/file/writer.h"

#include <string.h>
#include <sys/param.h>

#include "profile/profile.h"

/* Totals spare a query the entries before them. They take about a sixth of the room. */
enum { FEWEST_BETWEEN_TOTALS = 100000, ENTRIES_PER_TOTAL = 6 };
enum { MOST_IN_A_CHUNK = 1 << 20 };

static void append(struct history_writer *writer, struct history_chunk_header header,
                   struct buffer *body)
{
    struct history_chunk chunk = history_chunk_append(&writer->history->bytes, header, body);
    if (header.type >= HISTORY_ENTRIES)
        VEC_PUSH(&writer->history->chunks, chunk);
    if (body != NULL)
        buffer_free(body);
}

void history_writer_init(struct history_writer *writer, struct history_grid grid)
{
    struct history *history = xmalloc(sizeof *history);
    *history = (struct history){.bytes.fd = -1, .grid = grid, .end_ns = grid_begin_ns(&grid)};
    names_init(&history->names);
    *writer = (struct history_writer){.history = history};
    struct buffer body = {0};
    grid_encode(&grid, &body);
    append(writer, (struct history_chunk_header){.type = HISTORY_GRID}, &body);
}

void history_writer_free(struct history_writer *writer)
{
    history_close(writer->history);
    VEC_EACH (kind, &writer->kinds)
        VEC_FREE(&kind->pending);
    VEC_FREE(&writer->kinds);
    VEC_FREE(&writer->totals);
    VEC_FREE(&writer->latest);
    *writer = (struct history_writer){0};
}

void history_writer_add_clock(struct history_writer *writer, struct history_clock clock)
{
    struct history *history = writer->history;
    size_t count = history->clocks.count;
    int64_t early_ns = count > 0 ? MAX(history->clocks.items[count - 1].at_ns - clock.at_ns, 0) : 0;
    clock = (struct history_clock){clock.at_ns + early_ns, MAX(clock.unix_ns + early_ns, 0)};
    VEC_PUSH(&history->clocks, clock);
    append(writer,
           (struct history_chunk_header){HISTORY_CLOCK, .from_ns = clock.at_ns,
                                         .to_ns = clock.unix_ns},
           NULL);
}

void history_writer_put_descriptions(struct history_writer *writer)
{
    history_chunk_append(&writer->history->bytes,
                         (struct history_chunk_header){.type = HISTORY_DESCRIPTIONS},
                         &writer->history->descriptions);
}

static void add_values(int64_t *sums, const int64_t *values)
{
    for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
        sums[type] = profile_value_sum(sums[type], values[type]);
}

static bool has_value(const int64_t *values)
{
    return memcmp(values, &(struct history_sum){0}, sizeof(struct history_sum)) != 0;
}

static void follow_names(struct history_writer *writer)
{
    const struct history_names *names = &writer->history->names;
    while (writer->kinds.count < names->kinds.count)
        VEC_PUSH(&writer->kinds, {0});
    while (writer->totals.count < names->series.count) {
        VEC_PUSH(&writer->totals, {0});
        VEC_PUSH(&writer->latest, 0);
    }
}

void history_writer_add(struct history_writer *writer, struct history_entry entry)
{
    if (!has_value(entry.values))
        return;
    if (entry.series >= writer->totals.count)
        follow_names(writer);
    bool is_sample = entry.from_ns == entry.to_ns;
    entry.from_ns -= entry.from_ns % HISTORY_TICK_NS;
    entry.to_ns -= entry.to_ns % HISTORY_TICK_NS;
    entry.to_ns = is_sample ? entry.from_ns : entry_end_ns(&entry);
    add_values(writer->totals.items[entry.series].values, entry.values);

    uint32_t kind = writer->history->names.series.items[entry.series].kind;
    history_entries *pending = &writer->kinds.items[kind].pending;
    uint32_t *latest = &writer->latest.items[entry.series];
    struct history_entry *same =
        !is_sample && *latest < pending->count ? &pending->items[*latest] : NULL;
    if (same != NULL && same->series == entry.series && same->from_ns == entry.from_ns &&
        same->to_ns == entry.to_ns) {
        add_values(same->values, entry.values);
        return;
    }
    *latest = pending->count;
    VEC_PUSH(pending, entry);
    writer->pending_count++;
}

static void put_entries(struct history_writer *writer, enum history_chunk_type type, uint32_t kind,
                        struct history_entry *entries, size_t count)
{
    struct history_chunk_header header = {type, kind, .from_ns = INT64_MAX};
    for (size_t i = 0; i < count; i++) {
        header.from_ns = MIN(header.from_ns, entries[i].from_ns);
        header.to_ns = MAX(header.to_ns, entry_end_ns(&entries[i]));
    }
    struct written_kind *written = &writer->kinds.items[kind];
    written->latest_ns = MAX(written->latest_ns, header.to_ns);
    struct buffer body = {0};
    entries_encode(&writer->history->names, kind, entries, count, &body);
    append(writer, header, &body);
}

static void put_totals(struct history_writer *writer, uint32_t kind)
{
    struct written_kind *written = &writer->kinds.items[kind];
    size_t count = writer->totals.count;
    struct history_sum *sums = xcalloc(count, sizeof *sums);
    VEC_EACH (entry, &written->pending)
        add_values(sums[entry->series].values, entry->values);
    history_entries totals = {0};
    for (size_t series = 0; series < count; series++) {
        if (writer->history->names.series.items[series].kind != kind)
            continue;
        struct history_entry total = {.to_ns = written->latest_ns, .series = series};
        for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
            total.values[type] = (int64_t)((uint64_t)writer->totals.items[series].values[type] -
                                           (uint64_t)sums[series].values[type]);
        if (has_value(total.values))
            VEC_PUSH(&totals, total);
    }
    if (totals.count > 0)
        put_entries(writer, HISTORY_TOTALS, kind, totals.items, totals.count);
    written->series_count = totals.count;
    written->entries_since_totals = 0;
    VEC_FREE(&totals);
    free(sums);
}

static void commit_kind(struct history_writer *writer, uint32_t kind, int64_t until_ns)
{
    struct written_kind *written = &writer->kinds.items[kind];
    history_entries due = written->pending;
    written->pending = (history_entries){0};
    size_t count = 0;
    VEC_EACH (entry, &due) {
        if (entry_end_ns(entry) > until_ns) {
            writer->latest.items[entry->series] = written->pending.count;
            VEC_PUSH(&written->pending, *entry);
        } else if (has_value(entry->values)) {
            due.items[count++] = *entry;
        }
    }
    writer->pending_count += written->pending.count;
    for (size_t first = 0; first < count; first += MOST_IN_A_CHUNK)
        put_entries(writer, HISTORY_ENTRIES, kind, due.items + first,
                    MIN(count - first, MOST_IN_A_CHUNK));
    VEC_FREE(&due);
    written->entries_since_totals += count;
    if (written->entries_since_totals >
        MAX(FEWEST_BETWEEN_TOTALS, ENTRIES_PER_TOTAL * written->series_count))
        put_totals(writer, kind);
}

void history_writer_commit(struct history_writer *writer, int64_t end_ns, bool keeps_later)
{
    struct history *history = writer->history;
    follow_names(writer);
    struct buffer names = {0};
    names_encode(&history->names, writer->names_written, &names);
    if (names.size > 0)
        append(writer, (struct history_chunk_header){.type = HISTORY_NAMES}, &names);
    writer->pending_count = 0;
    for (size_t kind = 1; kind < writer->kinds.count; kind++)
        commit_kind(writer, kind, keeps_later ? end_ns : INT64_MAX);
    history->end_ns = MAX(history->end_ns, end_ns);
    append(writer, (struct history_chunk_header){HISTORY_COMMIT, .to_ns = history->end_ns}, NULL);
}
