#include "history/write/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "history/write/ranking.h"
#include "history/write/replay.h"

/* A rewrite aims at the first part of the limit, and must come within the second. Of what the names
 * leave, DETAIL_PART is for the newest time. */
#define AIMED_PART 0.75
#define ALLOWED_PART 0.85
#define DETAIL_PART 0.75

enum { MOST_STEPS_PER_DOUBLING = 4096, MOST_ATTEMPTS = 16 };

/* Opening reads each chunk's header, and a quiet program makes many small chunks. */
enum { MOST_NEW_CHUNKS = 20000 };

/* Names are read whole for each query, so their room is also a matter of speed. */
#define USUAL_NAME_MEMORY ((size_t)24 << 20)

void history_keeper_init(struct history_keeper *keeper, uint64_t limit, size_t memory_limit,
                         int64_t start_unix_ns)
{
    *keeper = (struct history_keeper){.limit = limit,
                                      .memory_limit = memory_limit,
                                      .folder = -1,
                                      .steps_per_doubling = MOST_STEPS_PER_DOUBLING};
    struct history_grid grid = {.step_ns = HISTORY_STEP_NS};
    VEC_PUSH(&grid.cuts, 0);
    history_writer_init(&keeper->writer, grid);
    history_writer_add_clock(&keeper->writer, (struct history_clock){0, start_unix_ns});
}

void history_keeper_free(struct history_keeper *keeper)
{
    history_writer_free(&keeper->writer);
    if (keeper->folder >= 0)
        close(keeper->folder);
}

bool history_keeper_is_in(const struct history_keeper *keeper, int folder)
{
    struct stat ours;
    struct stat theirs;
    return fstat(keeper->writer.history->bytes.fd, &ours) == 0 &&
           fstatat(folder, HISTORY_FILE_NAME, &theirs, AT_SYMLINK_NOFOLLOW) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/* It has no permission that the file which it will replace lacks. */
static int open_draft(int folder)
{
    struct stat old;
    bool replaces = fstatat(folder, HISTORY_FILE_NAME, &old, AT_SYMLINK_NOFOLLOW) == 0;
    unlinkat(folder, HISTORY_DRAFT_NAME, 0);
    return openat(folder, HISTORY_DRAFT_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                  replaces ? old.st_mode & 0666 : 0666);
}

static bool finish_draft(int folder, bool is_whole)
{
    if (is_whole && renameat(folder, HISTORY_DRAFT_NAME, folder, HISTORY_FILE_NAME) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, HISTORY_DRAFT_NAME, 0);
    errno = cause;
    return false;
}

bool history_keeper_place(struct history_keeper *keeper, int folder, bool moves)
{
    struct history_bytes *bytes = &keeper->writer.history->bytes;
    struct history_bytes copy = {open_draft(folder), .stored = history_bytes_size(bytes)};
    bool is_placed = copy.fd >= 0 && finish_draft(folder, history_bytes_copy(bytes, copy.fd));
    int cause = errno;
    if (is_placed && moves) {
        struct history_bytes old = *bytes;
        *bytes = copy;
        copy = old;
        int earlier = keeper->folder;
        keeper->folder = fcntl(folder, F_DUPFD_CLOEXEC, 0);
        if (earlier >= 0)
            close(earlier);
    }
    history_bytes_free(&copy);
    errno = cause;
    return is_placed;
}

static struct name_room name_room(const struct history_keeper *keeper, uint64_t limit)
{
    return (struct name_room){MIN(keeper->memory_limit / 2, MAX(limit / 3, USUAL_NAME_MEMORY)),
                              limit / 2};
}

/* The earliest step from which the entries take no more than `room`. */
static int64_t find_detail_start(const struct history *history, double room)
{
    int64_t start_ns = grid_next(&history->grid, history->end_ns);
    for (size_t i = history->chunks.count; i-- > 0;) {
        const struct history_chunk_header *header = &history->chunks.items[i].header;
        if (header->type == HISTORY_COMMIT)
            start_ns = grid_next(&history->grid, header->to_ns - 1);
        room -= (double)(header->size + sizeof *header);
        if (room < 0)
            return MAX(start_ns, grid_detail_from_ns(&history->grid));
    }
    return grid_detail_from_ns(&history->grid);
}

static double coarse_bytes(const struct history *history)
{
    double bytes = 0;
    VEC_EACH (chunk, &history->chunks)
        if (chunk->header.to_ns <= grid_detail_from_ns(&history->grid))
            bytes += (double)(chunk->header.size + sizeof chunk->header);
    return bytes;
}

struct rewrite {
    struct history_keeper *keeper;
    uint64_t limit;
    bool is_to_file;
    uint32_t *ranked; /* Once it is needed. */
    double scale;     /* Of the room for names and for detail. */
    struct history_writer writer;
    struct name_copy *names;
};

/* Begins the new history with its names, and returns the room that they leave. */
static double start_rewrite(struct rewrite *rewrite, bool keeps_steps)
{
    const struct history_writer *old = &rewrite->keeper->writer;
    struct name_room room = name_room(rewrite->keeper, rewrite->limit);
    room.memory = (size_t)((double)room.memory * rewrite->scale * 2 / 3);
    room.file = (size_t)((double)room.file * rewrite->scale * 2 / 3);
    struct history_names names;
    names_init(&names);
    name_copy_init(rewrite->names, &old->history->names, &names);
    if (names_fit(&old->history->names, room, 1)) {
        for (size_t series = 1; series < old->history->names.series.count; series++)
            name_copy_series(rewrite->names, series);
    } else {
        rewrite->ranked = rewrite->ranked ? rewrite->ranked : history_rank_series(old);
        name_copy_within(rewrite->names, rewrite->ranked, room);
    }

    /* Names pack to under two thirds. */
    double left = (double)rewrite->limit * AIMED_PART - (double)names.record_bytes * 2 / 3;
    const struct history *history = old->history;
    struct history_grid grid = {.step_ns = history->grid.step_ns};
    if (keeps_steps) {
        grid_coarsen(&history->grid,
                     find_detail_start(history, left * DETAIL_PART * rewrite->scale),
                     history->end_ns, rewrite->keeper->steps_per_doubling, &grid);
    } else {
        VEC_PUSH(&grid.cuts, 0);
        VEC_PUSH(&grid.cuts, grid_next(&history->grid, history->end_ns));
    }
    grid.has_folded = history->grid.has_folded || rewrite->names->has_folded;
    history_writer_init(&rewrite->writer, grid);
    names_free(&rewrite->writer.history->names);
    rewrite->writer.history->names = names;
    rewrite->names->to = &rewrite->writer.history->names;
    return left;
}

static struct replay replay_of(struct rewrite *rewrite)
{
    const struct history *old = rewrite->keeper->writer.history;
    return (struct replay){old, &rewrite->writer, rewrite->names, old->end_ns,
                           (uint64_t)((double)rewrite->limit * ALLOWED_PART)};
}

/* Sets the length of old steps, for the next attempt or the next rewrite. */
static void adapt(struct rewrite *rewrite, double room, bool has_fitted)
{
    const struct history *history = rewrite->writer.history;
    int64_t *steps = &rewrite->keeper->steps_per_doubling;
    double used = coarse_bytes(history) / (room * (1 - DETAIL_PART));
    if (!has_fitted && (*steps == 1 || used < 1))
        rewrite->scale *= 0.7;
    if (used > 1)
        *steps = MAX(MIN(*steps, (int64_t)history->grid.cuts.count) / (has_fitted ? 2 : 4), 1);
    else if (has_fitted && used < 0.4)
        *steps = MIN(*steps * 2, MOST_STEPS_PER_DOUBLING);
}

static enum replay_result attempt(struct rewrite *rewrite)
{
    int folder = rewrite->keeper->folder;
    double room = start_rewrite(rewrite, true);
    int fd = rewrite->writer.history->bytes.fd = rewrite->is_to_file ? open_draft(folder) : -1;
    enum replay_result result = rewrite->is_to_file && fd < 0
                                    ? REPLAY_UNWRITABLE
                                    : history_replay(replay_of(rewrite), NULL);
    if (fd >= 0 && !finish_draft(folder, result == REPLAY_DONE && fdatasync(fd) == 0) &&
        result == REPLAY_DONE)
        result = REPLAY_UNWRITABLE;
    if (result == REPLAY_DONE || result == REPLAY_TOO_LARGE)
        adapt(rewrite, room, result == REPLAY_DONE);
    if (result != REPLAY_DONE) {
        name_copy_free(rewrite->names);
        history_writer_free(&rewrite->writer);
    }
    return result;
}

/* Needs nothing from the file. */
static void rewrite_as_one_step(struct rewrite *rewrite)
{
    const struct history_writer *old = &rewrite->keeper->writer;
    start_rewrite(rewrite, false);
    history_replay_heading(replay_of(rewrite));
    for (size_t series = 1; series < old->totals.count; series++) {
        struct history_entry entry = {0, grid_detail_from_ns(&rewrite->writer.history->grid),
                                      .series = name_copy_series(rewrite->names, series)};
        for (size_t type = 0; type < HISTORY_MAX_TYPES; type++)
            entry.values[type] = old->totals.items[series].values[type];
        history_writer_add(&rewrite->writer, entry);
    }
    history_writer_commit(&rewrite->writer, old->history->end_ns, false);
}

static void rewrite_history(struct history_keeper *keeper, bool is_to_file,
                            struct name_copy *renumbered)
{
    uint64_t in_memory = MIN(keeper->limit, keeper->memory_limit);
    struct rewrite rewrite = {keeper, is_to_file ? keeper->limit : in_memory, is_to_file,
                              .scale = 1, .names = renumbered};
    enum replay_result result = REPLAY_TOO_LARGE;
    for (int i = 0; i < MOST_ATTEMPTS && result != REPLAY_DONE && result != REPLAY_UNREADABLE;
         i++) {
        result = attempt(&rewrite);
        if (result == REPLAY_UNWRITABLE) {
            rewrite.is_to_file = false;
            rewrite.limit = in_memory;
        }
    }
    if (result != REPLAY_DONE)
        rewrite_as_one_step(&rewrite);
    keeper->has_lost_detail |= result == REPLAY_UNREADABLE;
    history_writer_free(&keeper->writer);
    keeper->writer = rewrite.writer;
    keeper->chunks_after_rewrite = keeper->writer.history->chunks.count;
    free(rewrite.ranked);
}

static bool was_cut(const struct history_bytes *bytes)
{
    struct stat status;
    return bytes->fd >= 0 && fstat(bytes->fd, &status) == 0 &&
           (uint64_t)status.st_size < bytes->stored;
}

bool history_keeper_commit(struct history_keeper *keeper, int64_t end_ns,
                           struct name_copy *renumbered)
{
    history_writer_commit(&keeper->writer, end_ns, false);
    struct history *history = keeper->writer.history;
    bool is_full = history_bytes_size(&history->bytes) > keeper->limit ||
                   history->bytes.rest.size > keeper->memory_limit ||
                   names_bytes(&history->names) > name_room(keeper, keeper->limit).memory ||
                   history->chunks.count > keeper->chunks_after_rewrite + MOST_NEW_CHUNKS;
    if (is_full || was_cut(&history->bytes))
        rewrite_history(keeper, keeper->folder >= 0, renumbered);
    struct history_bytes *bytes = &keeper->writer.history->bytes;
    if (keeper->folder < 0)
        return true;
    return bytes->fd >= 0 ? history_bytes_store(bytes)
                          : history_keeper_place(keeper, keeper->folder, true);
}
