#include "history/write/replay.h"

#include <sys/param.h>

#include "base/text.h"

/* A commit costs its headers, and a cut copy loses what follows the last one. */
enum { BYTES_PER_PENDING = 128, FEWEST_PENDING = 256, MOST_PENDING = 32768 };
enum { BYTES_PER_CLOCK = 1024 };

static struct history_entry part_of(const struct history_entry *entry, int64_t from_ns,
                                    int64_t to_ns)
{
    struct history_entry part = *entry;
    part.from_ns = MAX(entry->from_ns, from_ns);
    part.to_ns = MIN(entry->to_ns, to_ns);
    for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
        part.values[type] = entry_between(entry, type, from_ns, to_ns);
    return part;
}

struct replaying {
    struct replay replay;
    int64_t step_from_ns, step_to_ns; /* Most entries are in the same step as the one before. */
};

static void find_step(struct replaying *state, int64_t at_ns)
{
    if (at_ns >= state->step_from_ns && at_ns < state->step_to_ns)
        return;
    state->step_from_ns = grid_floor(&state->replay.to->history->grid, at_ns);
    state->step_to_ns = grid_next(&state->replay.to->history->grid, at_ns);
}

/* Stretches an entry over its step, if it lies within a coarse one. */
static void add_to_step(struct replaying *state, struct history_entry entry)
{
    find_step(state, entry.from_ns);
    if (entry_end_ns(&entry) <= state->step_to_ns) {
        entry.from_ns = state->step_from_ns;
        entry.to_ns = state->step_to_ns;
        entry.tid = 0;
    }
    history_writer_add(state->replay.to, entry);
}

static void replay_entry(void *context, const struct history_entry *old)
{
    struct replaying *state = context;
    const struct replay *replay = &state->replay;
    const struct history_grid *grid = &replay->to->history->grid;
    int64_t until_ns = replay->end_ns < replay->from->end_ns ? replay->end_ns : INT64_MAX;
    if (entry_end_ns(old) <= grid_begin_ns(grid) || old->from_ns >= until_ns)
        return;
    struct history_entry entry = old->from_ns < grid_begin_ns(grid) || old->to_ns > until_ns
                                     ? part_of(old, grid_begin_ns(grid), until_ns)
                                     : *old;
    entry.series = name_copy_series(replay->names, entry.series);
    if (entry_end_ns(&entry) > grid_detail_from_ns(grid)) {
        history_writer_add(replay->to, entry);
        return;
    }
    /* A long wait gives up only its last step, so that it never becomes many entries at once. */
    find_step(state, entry_end_ns(&entry) - 1);
    int64_t step_ns = state->step_from_ns;
    if (entry.from_ns < step_ns) {
        add_to_step(state, part_of(&entry, entry.from_ns, step_ns));
        entry = part_of(&entry, step_ns, entry.to_ns);
    }
    add_to_step(state, entry);
}

void history_replay_heading(struct replay replay)
{
    size_t count = replay.from->clocks.count;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || count - i <= replay.limit / BYTES_PER_CLOCK)
            history_writer_add_clock(replay.to, replay.from->clocks.items[i]);
    buffer_put(&replay.to->history->descriptions, replay.from->descriptions.data,
               replay.from->descriptions.size);
    history_writer_put_descriptions(replay.to);
}

static bool restate_levels(const struct replay *replay, int64_t at_ns, struct error *err)
{
    const struct history_names *names = &replay->from->names;
    struct history_sum *sums = xcalloc(names->series.count, sizeof *sums);
    bool is_read = true;
    for (size_t kind = 1; is_read && kind < names->kinds.count; kind++) {
        bool has_level = false;
        for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
            has_level |= names->kinds.items[kind].is_level[type];
        is_read = !has_level || history_add_sums(replay->from, kind, at_ns, 1, sums, err);
    }
    for (size_t series = 1; is_read && series < names->series.count; series++) {
        struct history_entry entry = {at_ns - HISTORY_TICK_NS, .to_ns = at_ns};
        for (size_t type = 0; type < HISTORY_MAX_TYPES; type++) {
            if (names->kinds.items[names->series.items[series].kind].is_level[type])
                entry.values[type] = sums[series].values[type];
            if (entry.values[type] != 0)
                entry.series = name_copy_series(replay->names, series);
        }
        history_writer_add(replay->to, entry);
    }
    free(sums);
    return is_read;
}

static enum replay_result commit(const struct replay *replay, int64_t end_ns, bool keeps_later,
                                 struct error *err)
{
    struct history_bytes *bytes = &replay->to->history->bytes;
    history_writer_commit(replay->to, end_ns, keeps_later);
    if (history_bytes_size(bytes) > replay->limit)
        return REPLAY_TOO_LARGE;
    if (bytes->fd < 0 || history_bytes_store(bytes))
        return REPLAY_DONE;
    error_set_errno(err, "cannot write the history");
    return REPLAY_UNWRITABLE;
}

enum replay_result history_replay(struct replay replay, struct error *err)
{
    const struct history *to = replay.to->history;
    int64_t begin_ns = grid_begin_ns(&to->grid);
    history_replay_heading(replay);
    if (begin_ns > 0 && !restate_levels(&replay, begin_ns, err))
        return REPLAY_UNREADABLE;
    size_t due = MIN(MAX(replay.limit / BYTES_PER_PENDING, FEWEST_PENDING), MOST_PENDING);
    struct chunk_reader reader = {0};
    struct replaying state = {.replay = replay};
    enum replay_result result = REPLAY_DONE;
    for (size_t i = 0; result == REPLAY_DONE && i < replay.from->chunks.count; i++) {
        const struct history_chunk *chunk = &replay.from->chunks.items[i];
        const struct history_chunk_header *header = &chunk->header;
        if (header->type == HISTORY_ENTRIES && header->to_ns > begin_ns &&
            (header->from_ns < replay.end_ns || replay.end_ns == replay.from->end_ns) &&
            !history_read_chunk(replay.from, chunk, &reader, replay_entry, &state, err))
            result = REPLAY_UNREADABLE;
        int64_t whole_ns = grid_floor(&to->grid, MIN(header->to_ns, replay.end_ns));
        if (header->type == HISTORY_COMMIT && replay.to->pending_count >= due &&
            whole_ns > to->end_ns)
            result = commit(&replay, whole_ns, true, err);
    }
    chunk_reader_free(&reader);
    return result == REPLAY_DONE ? commit(&replay, replay.end_ns, false, err) : result;
}

static bool refuse_size(size_t limit, struct error *err)
{
    return error_set(err, "that much history is more than %s; ask for a shorter range",
                     text_bytes((int64_t)limit).text);
}

static bool copy_whole(const struct history_bytes *bytes, struct buffer *out, struct error *err)
{
    size_t size = history_bytes_size(bytes);
    if (!history_bytes_read(bytes, 0, buffer_reserve(out, size), size))
        return error_set_errno(err, "cannot read the history");
    out->size += size;
    return true;
}

bool history_excerpt(const struct history *history, int64_t from_ns, int64_t to_ns, size_t limit,
                     struct buffer *out, struct error *err)
{
    const struct history_grid *old = &history->grid;
    from_ns = grid_floor(old, from_ns);
    to_ns = MIN(grid_next(old, MAX(to_ns - 1, from_ns)), history->end_ns);
    if (from_ns == grid_begin_ns(old) && to_ns == history->end_ns)
        return history_bytes_size(&history->bytes) <= limit ? copy_whole(&history->bytes, out, err)
                                                            : refuse_size(limit, err);
    struct history_grid grid = {old->step_ns, .has_folded = old->has_folded};
    VEC_PUSH(&grid.cuts, from_ns);
    VEC_EACH (cut_ns, &old->cuts)
        if (*cut_ns > from_ns && *cut_ns <= to_ns)
            VEC_PUSH(&grid.cuts, *cut_ns);
    struct history_writer writer;
    struct name_copy names;
    history_writer_init(&writer, grid);
    name_copy_init(&names, &history->names, &writer.history->names);
    enum replay_result result =
        history_replay((struct replay){history, &writer, &names, to_ns, limit}, err);
    bool is_made = result == REPLAY_DONE ? copy_whole(&writer.history->bytes, out, err)
                                         : result == REPLAY_TOO_LARGE && refuse_size(limit, err);
    name_copy_free(&names);
    history_writer_free(&writer);
    return is_made;
}
