#include "cli/watch/snapshot.h"

#include <string.h>
#include <sys/param.h>

#include "history/read/profiles.h"
#include "profile/filter.h"
#include "profile/labels.h"
#include "report/history/curve_row.h"
#include "report/history/recorded.h"
#include "report/view.h"

static const struct watch_subject {
    enum curve curve; /* It names the profile and the sample type. */
    size_t depth;     /* The frames that tell rows apart. */
} subjects[WATCH_TOPICS] = {
    [WATCH_CPU] = {CURVE_CPU, 1},
    [WATCH_HEAP] = {CURVE_HEAP, 4},
    [WATCH_LOCKS] = {CURVE_LOCK, 3},
};

static void put_site(struct buffer *name, const struct view *view, size_t sample, size_t depth)
{
    const uint32_t *locations = profile_frames(view->profile, sample);
    for (size_t i = 0; i < view->profile->samples.items[sample].frame_count; i++) {
        const uint32_t *starts = view->table.starts + locations[i];
        for (uint32_t run = starts[1]; run-- > starts[0];) {
            buffer_puts(name, name->size > 0 ? " < " : "");
            buffer_puts(name, view_frame(view, view->table.runs.items[run])->name);
            if (--depth == 0)
                return;
        }
    }
}

static bool add_range(struct watch_table *table, enum watch_topic topic,
                      const struct history *history, struct history_range range, int only_pid,
                      int sign, struct error *err)
{
    const struct curve_spec *spec = curve_spec(subjects[topic].curve);
    if (recorded_type_find(history, spec->profile, spec->type).kind == 0)
        return true;
    struct profile *profile = history_profile(history, spec->profile, range, err);
    if (profile == NULL)
        return false;
    profile_keep_process(profile, only_pid);
    profile_apply_drop_frames(profile, NULL);
    struct view_options options = view_options_default();
    options.sample_index = spec->type;
    options.fold_runtime = topic != WATCH_CPU;
    struct view view;
    if (!view_adopt(&view, profile, &options, NULL, err))
        return false;
    struct buffer name = {0};
    for (size_t i = 0; i < view.profile->samples.count; i++) {
        int64_t value = sign * view_value(&view, i);
        if (value == 0)
            continue;
        name.size = 0;
        put_site(&name, &view, i, subjects[topic].depth);
        uint32_t row = intern_add_text(&table->names, buffer_text(&name));
        if (row == table->rows.count)
            VEC_PUSH(&table->rows, {intern_data(&table->names, row), 0});
        table->rows.items[row].value = view_add(table->rows.items[row].value, value);
        table->total = view_add(table->total, value);
    }
    buffer_free(&name);
    view_close(&view);
    return true;
}

static int compare_rows(const void *a, const void *b)
{
    const struct watch_row *first = a;
    const struct watch_row *second = b;
    return first->value != second->value ? COMPARE(second->value, first->value)
                                         : strcmp(first->name, second->name);
}

static bool read_table(struct watch_table *table, enum watch_topic topic,
                       const struct history *history, struct history_range window, int only_pid,
                       struct error *err)
{
    struct history_range before = {grid_begin_ns(&history->grid), window.from_ns};
    if (!add_range(table, topic, history, window, only_pid, 1, err) ||
        (topic == WATCH_HEAP && before.from_ns < before.to_ns &&
         !add_range(table, topic, history, before, only_pid, -1, err)))
        return false;
    VEC_SORT(&table->rows, compare_rows);
    while (table->rows.count > 0 && table->rows.items[table->rows.count - 1].value <= 0)
        table->rows.count--;
    return true;
}

static bool read_points(struct watch_snapshot *snapshot, const struct history *history,
                        const struct watch_snapshot *earlier, struct error *err)
{
    /* A step that was cut short would look like a stall. */
    int64_t whole_ns = grid_floor(&history->grid, snapshot->window.to_ns);
    int64_t to_ns = whole_ns > grid_begin_ns(&history->grid) ? whole_ns : snapshot->window.to_ns;
    int64_t oldest_ns = to_ns - WATCH_CURVE_SECONDS * NS_PER_S;
    int64_t from_ns = grid_floor(&history->grid, MAX(oldest_ns, 0));
    history_points *points = &snapshot->points;
    VEC_EACH (point, &earlier->points)
        if (point->from_ns >= oldest_ns && point->to_ns <= from_ns)
            VEC_PUSH(points, *point);
    if (earlier->metadata.pid != snapshot->metadata.pid ||
        (points->count > 0 && points->items[points->count - 1].to_ns != from_ns))
        points->count = 0;
    return history_read_curves(history, (struct history_range){from_ns, to_ns},
                               (size_t)2 * WATCH_CURVE_SECONDS, points, err);
}

/* Where the heap's growth is counted from must be in the history: its start, or after a step. */
static struct history_range find_window(const struct history *history, struct watch_request request)
{
    const struct history_grid *grid = &history->grid;
    int64_t to_ns = request.is_finished ? history->end_ns : grid_floor(grid, history->end_ns);
    int64_t begin_ns = grid_begin_ns(grid);
    int64_t least_ns = begin_ns > 0 ? grid_next(grid, begin_ns) : 0;
    int64_t from_ns = MAX(grid_floor(grid, MAX(to_ns - request.window_ns, 0)), least_ns);
    return (struct history_range){MIN(from_ns, to_ns), to_ns};
}

bool watch_snapshot_read(struct watch_snapshot *snapshot, const struct history *history,
                         struct watch_request request, const struct watch_snapshot *earlier,
                         struct error *err)
{
    snapshot->metadata = recorded_metadata(history);
    snapshot->window = find_window(history, request);
    snapshot->clock = history_clock_text(history, snapshot->window.to_ns);
    if (snapshot->window.from_ns == snapshot->window.to_ns)
        return true;
    bool is_read = read_points(snapshot, history, earlier, err);
    for (int curve = 0; curve < CURVE_COUNT; curve++)
        snapshot->absences[curve] = curve_absence(history, &snapshot->points, curve);
    for (int topic = 0; is_read && topic < WATCH_TOPICS; topic++)
        is_read = read_table(&snapshot->tables[topic], topic, history, snapshot->window,
                             request.only_pid, err);
    return is_read;
}

void watch_snapshot_free(struct watch_snapshot *snapshot)
{
    metadata_free(&snapshot->metadata);
    VEC_FREE(&snapshot->points);
    for (int topic = 0; topic < WATCH_TOPICS; topic++) {
        VEC_FREE(&snapshot->tables[topic].rows);
        intern_free(&snapshot->tables[topic].names);
    }
    *snapshot = (struct watch_snapshot){0};
}
