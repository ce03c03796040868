#include "collector/output/step_writer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/row_snapshot.h"
#include "history/write/import.h"

/* A smaller change of the wall clock is not worth a chunk. */
#define CLOCK_JUMP_NS (100 * NS_PER_MS)

enum { MOST_ROW_BYTES = 16 << 20 };

static uint32_t add_kind(struct history_names *names, const char *name,
                         const struct profile *profile)
{
    const struct profile_kind *about = kind_find(name);
    struct history_kind kind = {name, .type_count = profile->sample_types.count};
    for (size_t type = 0; type < kind.type_count; type++) {
        kind.types[type] = profile_text(profile, profile->sample_types.items[type].type);
        kind.is_level[type] =
            about->values == VALUES_LIVE || text_starts_with(kind.types[type], "inuse_");
    }
    return names_add_kind(names, &kind);
}

void step_writer_init(struct step_writer *writer, struct sources *sources,
                      struct history_writer *history)
{
    *writer = (struct step_writer){sources, .history = history};
    uint32_t series[CURVE_COUNT];
    history_import_curves(&history->history->names, series);
    for (int curve = 0; curve < CURVE_COUNT; curve++) {
        const struct curve_spec *spec = curve_spec(curve);
        writer->curves[curve].series = series[curve];
        writer->curves[curve].kind = spec->profile ? kind_find(spec->profile)->id : KIND_COUNT;
        while (spec->profile != NULL &&
               strcmp(kind_find(spec->profile)->types[writer->curves[curve].type][0], spec->type))
            writer->curves[curve].type++;
    }
}

void step_writer_free(struct step_writer *writer)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        sample_table_clear(&writer->kinds[kind].sums);
        VEC_FREE(&writer->kinds[kind].series);
    }
}

/* Gives series to the rows from `first` on that are of the profile `name`. */
static void name_rows(struct step_writer *writer, enum kind_id kind, size_t first, const char *name)
{
    struct named_rows *rows = &writer->kinds[kind];
    struct profile *profile = query_numbered_rows(
        writer->sources, name, rows->sums.rows.items + first, rows->sums.rows.count - first);
    struct history_names *names = &writer->history->history->names;
    uint32_t key = profile_intern(profile, ROW_NUMBER_LABEL);
    uint32_t *series = xcalloc(profile->samples.count, sizeof *series);
    history_import(names, add_kind(names, name, profile), profile, key, series);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        for (uint32_t at = sample->first_label; at < sample->first_label + sample->label_count;
             at++)
            if (profile->labels.items[at].key == key)
                rows->series.items[first + profile->labels.items[at].number - 1] = series[i];
    }
    free(series);
    profile_destroy(profile);
}

static void name_new_rows(struct step_writer *writer, enum kind_id kind, const step_list *steps)
{
    struct named_rows *rows = &writer->kinds[kind];
    size_t first = rows->sums.rows.count;
    VEC_EACH (step, steps)
        VEC_EACH (row, &(*step)->kinds[kind].changes.rows)
            sample_table_find(&rows->sums, &row->key);
    struct map resources = {0};
    for (size_t row = first; row < rows->sums.rows.count; row++) {
        VEC_PUSH(&rows->series, 0);
        map_insert(&resources, kind == KIND_RESOURCE ? rows->sums.rows.items[row].key.resource : 0);
    }
    struct dictionary *dictionary = writer->sources->store->dictionary;
    MAP_EACH (resource, &resources)
        name_rows(writer, kind, first,
                  kind == KIND_RESOURCE ? dictionary_text(dictionary, resource->key)
                                        : kind_of(kind)->name);
    map_free(&resources);
}

static void add_to_curve(struct step_writer *writer, enum curve curve, int64_t from_ns,
                         int64_t to_ns, int64_t value)
{
    struct history_entry entry = {from_ns, to_ns, .series = writer->curves[curve].series};
    entry.values[curve_spec(curve)->is_level ? CURVE_LEVEL : CURVE_SUM] = value;
    history_writer_add(writer->history, entry);
}

/* `entry` has its times and thread. */
static void add_change(struct step_writer *writer, enum kind_id kind, const struct step *step,
                       const struct sample_row *change, struct history_entry entry)
{
    struct named_rows *rows = &writer->kinds[kind];
    uint32_t index = sample_table_find(&rows->sums, &change->key);
    struct sample_row *row = &rows->sums.rows.items[index];
    int64_t before[HISTORY_MAX_TYPES] = {0};
    int64_t after[HISTORY_MAX_TYPES] = {0};
    row_values(kind_of(kind), row, before);
    sample_sum_add(&row->total, change->total);
    sample_sum_add(&row->live, change->live);
    row_values(kind_of(kind), row, after);
    entry.series = rows->series.items[index];
    if (entry.series == 0)
        return;
    const struct history_names *names = &writer->history->history->names;
    for (size_t type = 0;
         type < names->kinds.items[names->series.items[entry.series].kind].type_count; type++)
        entry.values[type] = after[type] - before[type];
    history_writer_add(writer->history, entry);
    bool is_sample = entry.from_ns == entry.to_ns;
    for (int curve = 0; curve < CURVE_COUNT; curve++)
        if (writer->curves[curve].kind == kind)
            add_to_curve(writer, curve, is_sample ? step->from_ns : entry.from_ns,
                         is_sample ? step->to_ns : entry.to_ns,
                         entry.values[writer->curves[curve].type]);
}

static void add_table(struct step_writer *writer, enum kind_id kind, struct step *step)
{
    struct step_table *table = &step->kinds[kind];
    VEC_EACH (part, &table->parts) {
        struct sample_row *row = &table->changes.rows.items[part->row];
        sample_sum_add(&row->total, (struct sample_sum){-part->sum.count, -part->sum.amount});
        add_change(writer, kind, step, &(struct sample_row){row->key, .total = part->sum},
                   (struct history_entry){part->from_ns, part->to_ns, .tid = part->tid});
    }
    VEC_EACH (row, &table->changes.rows)
        if (row->total.count != 0 || row->total.amount != 0 || row->live.count != 0 ||
            row->live.amount != 0)
            add_change(writer, kind, step, row,
                       (struct history_entry){step->from_ns, .to_ns = step->to_ns});
}

static void set_level(struct step_writer *writer, enum curve curve, const struct step *step,
                      int64_t level)
{
    if (level == 0)
        return;
    add_to_curve(writer, curve, step->from_ns, step->to_ns, level - writer->curves[curve].level);
    writer->curves[curve].level = level;
}

static void follow_clock(struct step_writer *writer, const struct step *step)
{
    const struct history *history = writer->history->history;
    const struct history_clock *last = &history->clocks.items[history->clocks.count - 1];
    struct history_clock clock = {step->from_ns, writer->sources->store->start_ns + step->from_ns +
                                                     step->clock_gap_ns};
    if (imaxabs(clock.unix_ns - clock.at_ns - (last->unix_ns - last->at_ns)) > CLOCK_JUMP_NS)
        history_writer_add_clock(writer->history, clock);
}

void step_writer_add(struct step_writer *writer, const step_list *steps)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        name_new_rows(writer, kind, steps);
    VEC_EACH (step, steps) {
        for (int kind = 0; kind < KIND_COUNT; kind++)
            add_table(writer, kind, *step);
        set_level(writer, CURVE_RESIDENT, *step, (*step)->resident_bytes);
        set_level(writer, CURVE_THREADS, *step, (*step)->threads);
        if ((*step)->clock_gap_ns != 0)
            follow_clock(writer, *step);
    }
}

void step_writer_restate(struct step_writer *writer, struct step *live, int64_t at_ns)
{
    live->from_ns = at_ns - at_ns % HISTORY_STEP_NS;
    live->to_ns = live->from_ns + HISTORY_STEP_NS;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VEC_EACH (row, &writer->kinds[kind].sums.rows)
            if (row->live.count != 0 || row->live.amount != 0)
                sample_table_add_row(
                    &live->kinds[kind].changes,
                    &(struct sample_row){row->key, .live = {-row->live.count, -row->live.amount}});
    step_list steps = {0};
    VEC_PUSH(&steps, live);
    step_writer_add(writer, &steps);
    step_list_free(&steps);
}

static size_t row_bytes(const struct step_writer *writer)
{
    size_t bytes = 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        bytes += sample_table_bytes(&writer->kinds[kind].sums);
    return bytes;
}

/* A row whose series was folded is named afresh if it comes back, unless its blocks are live. */
static void trim_rows(struct named_rows *rows, const struct name_copy *renumbered, bool is_crowded)
{
    struct named_rows old = *rows;
    *rows = (struct named_rows){0};
    for (size_t i = 0; i < old.sums.rows.count; i++) {
        const struct sample_row *row = &old.sums.rows.items[i];
        uint32_t series = old.series.items[i];
        bool is_spare = is_crowded || (renumbered != NULL && renumbered->is_folded[series]);
        if (is_spare && row->live.count == 0 && row->live.amount == 0)
            continue;
        sample_table_add_row(&rows->sums, row);
        VEC_PUSH(&rows->series, renumbered ? renumbered->ids[NAMES_SERIES][series] : series);
    }
    sample_table_clear(&old.sums);
    VEC_FREE(&old.series);
}

void step_writer_trim(struct step_writer *writer, const struct name_copy *renumbered)
{
    size_t room = MIN(writer->sources->store->table_limit / 4, MOST_ROW_BYTES);
    bool is_crowded = row_bytes(writer) > writer->bytes_after_trim + room;
    if (renumbered == NULL && !is_crowded)
        return;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        trim_rows(&writer->kinds[kind], renumbered, is_crowded);
    if (is_crowded)
        writer->bytes_after_trim = row_bytes(writer);
    for (int curve = 0; renumbered != NULL && curve < CURVE_COUNT; curve++)
        writer->curves[curve].series = renumbered->ids[NAMES_SERIES][writer->curves[curve].series];
}
