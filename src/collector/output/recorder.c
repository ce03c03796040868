#include "collector/output/recorder.h"

#include <errno.h>
#include <malloc.h>
#include <sys/param.h>

#include "base/thread.h"
#include "collector/output/queries.h"
#include "collector/output/step_writer.h"
#include "collector/output/wording.h"
#include "collector/store/clocks.h"
#include "history/write/import.h"

/* Killing the collector loses what was not appended. That is about a tenth of a young recording. */
#define LONGEST_PAUSE_NS (5 * NS_PER_S)
enum { APPENDS_PER_AGE = 10 };

/* How often the file is told that time has passed when nothing else has, and gets descriptions. */
#define QUIET_PAUSE_NS (20 * NS_PER_S)

enum { DESCRIPTIONS_PER_LIMIT = 8 };

struct recorder {
    struct sources *sources;
    pthread_mutex_t lock;
    struct history_keeper keeper;
    struct step_writer steps;
    uint32_t merges;   /* The heap's, at the last append. */
    bool shows_exits;  /* The history ends with what exits left, which is not live. */
    size_t name_count; /* Of the profiles in the file's descriptions. */
    int64_t described_ns, stored_descriptions_ns;
};

enum occasion { ON_TIME, FOR_READER, FOR_SAVE, AT_END };

struct recorder *recorder_create(struct sources *sources, int64_t limit)
{
    if (limit == 0)
        return NULL;
    struct store *store = sources->store;
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    recorder->sources = sources;
    history_keeper_init(&recorder->keeper, limit, store->table_limit,
                        store->start_ns + clocks_gap_ns());
    step_writer_init(&recorder->steps, sources, &recorder->keeper.writer);
    store->samples.steps.is_kept = true;
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    if (recorder == NULL)
        return;
    step_writer_free(&recorder->steps);
    history_keeper_free(&recorder->keeper);
    free(recorder);
}

int64_t recorder_due_ns(const struct recorder *recorder, int64_t last_ns)
{
    if (recorder == NULL)
        return INT64_MAX;
    int64_t start_ns = recorder->sources->store->start_ns;
    int64_t age_ns = MAX(last_ns - start_ns, 0);
    int64_t due_ns = age_ns + MIN(MAX(age_ns / APPENDS_PER_AGE, HISTORY_STEP_NS), LONGEST_PAUSE_NS);
    return start_ns + due_ns - due_ns % HISTORY_STEP_NS;
}

static void describe(struct recorder *recorder, enum occasion occasion, int64_t end_ns)
{
    text_list names = {0};
    query_recorded_names(recorder->sources, &names);
    bool is_stored = occasion == AT_END || names.count != recorder->name_count ||
                     end_ns - recorder->stored_descriptions_ns >= QUIET_PAUSE_NS;
    if (is_stored || (occasion == FOR_READER && end_ns - recorder->described_ns >= NS_PER_S)) {
        struct buffer *descriptions = &recorder->keeper.writer.history->descriptions;
        descriptions->size = 0;
        VEC_EACH (name, &names) {
            if (kind_is_inspected(kind_find(*name)))
                continue;
            struct profile *profile = query_description(recorder->sources, *name);
            history_describe(descriptions, *name, profile,
                             recorder->keeper.limit / DESCRIPTIONS_PER_LIMIT);
            profile_destroy(profile);
        }
        recorder->described_ns = end_ns;
    }
    if (is_stored) {
        history_writer_put_descriptions(&recorder->keeper.writer);
        recorder->stored_descriptions_ns = end_ns;
        recorder->name_count = names.count;
    }
    VEC_FREE(&names);
}

/* Returns the time that they reach. Folding moves live blocks to other rows, and no step shows
 * that, so `live` is then set to all that is live. */
static int64_t take_steps(struct recorder *recorder, bool at_end, step_list *steps,
                          struct step **live)
{
    struct store *store = recorder->sources->store;
    sources_sync(recorder->sources);
    store_lock(store);
    threads_complete_block(recorder->sources->threads);
    if (at_end)
        threads_complete_wall(recorder->sources->threads);
    *steps = steps_take(&store->samples.steps);
    VEC_EACH (step, steps)
        if (!store->features.wall) /* It was counted for a window alone. */
            step_table_clear(&(*step)->kinds[KIND_WALL]);
    if (at_end || recorder->shows_exits || recorder->merges != store->heap.merges)
        *live = store_copy_live(store, at_end);
    recorder->merges = store->heap.merges;
    recorder->shows_exits = at_end;
    int64_t end_ns = store_end_ns(store) - store->start_ns;
    store_unlock(store);
    return end_ns;
}

/* Returns false, with errno, if the history has a folder and is not all there. */
static bool append(struct recorder *recorder, enum occasion occasion)
{
    struct history_keeper *keeper = &recorder->keeper;
    struct store *store = recorder->sources->store;
    step_list steps = {0};
    struct step *live = NULL;
    bool is_over = store->phase == RECORDING_OVER || recorder->sources->is_stopping;
    int64_t end_ns = take_steps(recorder, occasion == AT_END || is_over, &steps, &live);
    step_writer_add(&recorder->steps, &steps);
    step_list_free(&steps);
    if (live != NULL)
        step_writer_restate(&recorder->steps, live, end_ns);
    if (occasion == ON_TIME && keeper->writer.pending_count == 0 && recorder->name_count > 0 &&
        end_ns - keeper->writer.history->end_ns < MIN(end_ns / APPENDS_PER_AGE, QUIET_PAUSE_NS))
        return true;
    if (occasion != ON_TIME || keeper->writer.pending_count > 0 || recorder->name_count == 0)
        describe(recorder, occasion, end_ns);

    struct name_copy renumbered = {0};
    bool is_stored = history_keeper_commit(keeper, end_ns, &renumbered);
    int cause = errno;
    step_writer_trim(&recorder->steps);
    if (renumbered.from != NULL) {
        step_writer_renumber(&recorder->steps, &renumbered);
        name_copy_free(&renumbered);
        malloc_trim(0);
    }
    if (keeper->has_lost_detail)
        wording_note(store, NOTE_WARNING,
                     HISTORY_FILE_NAME " was cut short or damaged during the recording, so the "
                                       "time before that is one step.");
    errno = cause;
    return is_stored;
}

void recorder_append(struct recorder *recorder, const struct folder *home)
{
    if (recorder == NULL)
        return;
    LOCK_UNTIL_RETURN(&recorder->lock);
    append(recorder, ON_TIME);
    if (recorder->keeper.folder < 0 && home != NULL && home->fd >= 0)
        history_keeper_place(&recorder->keeper, home->fd, true);
}

bool recorder_save(struct recorder *recorder, const struct folder *folder, bool is_home,
                   bool at_end, struct error *err)
{
    if (recorder == NULL || (!is_home && !at_end))
        return true;
    LOCK_UNTIL_RETURN(&recorder->lock);
    bool is_stored = append(recorder, at_end ? AT_END : FOR_SAVE);
    int cause = errno;
    if (history_keeper_is_in(&recorder->keeper, folder->fd))
        errno = cause;
    else
        is_stored = history_keeper_place(&recorder->keeper, folder->fd, is_home);
    return is_stored || error_set_errno(err, "cannot write %s/" HISTORY_FILE_NAME, folder->shown);
}

const struct history *recorder_acquire(struct recorder *recorder, struct error *err)
{
    if (recorder == NULL) {
        error_set(err, "this recording has no history, because the setting history is 0");
        return NULL;
    }
    pthread_mutex_lock(&recorder->lock);
    append(recorder, FOR_READER);
    return recorder->keeper.writer.history;
}

void recorder_release(struct recorder *recorder)
{
    pthread_mutex_unlock(&recorder->lock);
}
