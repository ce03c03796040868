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

#define UNNAMED UINT32_MAX

enum { MOST_ROW_BYTES = 16 << 20 };

/* Naming makes a profile, so under a small memory limit it takes a few rows at a time. */
enum { LIMIT_PER_BATCHED_ROW = 4096 };

static uint32_t add_kind(struct history_names *names, const struct profile_kind *about,
                         const char *name, const struct profile *profile)
{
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

/* Gives series to those of the rows that are of the profile `name`. */
static void name_rows(struct step_writer *writer, enum kind_id kind,
                      const struct sample_table *rows, const char *name)
{
    struct profile *profile =
        query_numbered_rows(writer->sources, name, rows->rows.items, rows->rows.count);
    struct history_names *names = &writer->history->history->names;
    struct named_rows *named = &writer->kinds[kind];
    uint32_t key = profile_intern(profile, ROW_NUMBER_LABEL);
    uint32_t *series = xcalloc(profile->samples.count, sizeof *series);
    history_import(names, add_kind(names, kind_of(kind), name, profile), profile, key, series);
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        const struct profile_label *number = &profile->labels.items[sample->first_label];
        while (number->key != key)
            number++;
        named->series
            .items[sample_table_find(&named->sums, &rows->rows.items[number->number - 1].key)] =
            series[i];
    }
    free(series);
    profile_destroy(profile);
}

/* Empties `rows`. */
static void name_batch(struct step_writer *writer, enum kind_id kind, struct sample_table *rows)
{
    struct map resources = {0};
    VEC_EACH (row, &rows->rows)
        map_insert(&resources, kind_of(kind)->name == NULL ? row->key.resource : 0);
    struct dictionary *dictionary = writer->sources->store->dictionary;
    MAP_EACH (resource, &resources)
        name_rows(writer, kind, rows,
                  kind_of(kind)->name == NULL ? dictionary_text(dictionary, resource->key)
                                              : kind_of(kind)->name);
    map_free(&resources);
    sample_table_clear(rows);
}

static void name_new_rows(struct step_writer *writer, enum kind_id kind, const step_list *steps)
{
    struct named_rows *named = &writer->kinds[kind];
    struct sample_table unnamed = {0};
    VEC_EACH (step, steps) {
        VEC_EACH (row, &(*step)->kinds[kind].changes.rows) {
            uint32_t index = sample_table_find(&named->sums, &row->key);
            if (index == named->series.count)
                VEC_PUSH(&named->series, UNNAMED);
            if (named->series.items[index] != UNNAMED)
                continue;
            named->series.items[index] = 0;
            sample_table_find(&unnamed, &row->key);
            if (unnamed.rows.count > writer->sources->store->table_limit / LIMIT_PER_BATCHED_ROW)
                name_batch(writer, kind, &unnamed);
        }
    }
    name_batch(writer, kind, &unnamed);
}

static bool is_live(const struct sample_row *row)
{
    return row->live.count != 0 || row->live.amount != 0;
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
        if (row->total.count != 0 || row->total.amount != 0 || is_live(row))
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
            if (is_live(row))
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
static void renumber_rows(struct named_rows *rows, const struct name_copy *renumbered)
{
    for (size_t i = 0; i < rows->series.count; i++) {
        uint32_t *series = &rows->series.items[i];
        if (*series != UNNAMED)
            *series = renumbered->is_folded[*series] && !is_live(&rows->sums.rows.items[i])
                          ? UNNAMED
                          : renumbered->ids[NAMES_SERIES][*series];
    }
}

void step_writer_renumber(struct step_writer *writer, const struct name_copy *renumbered)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        renumber_rows(&writer->kinds[kind], renumbered);
    for (int curve = 0; curve < CURVE_COUNT; curve++)
        writer->curves[curve].series = renumbered->ids[NAMES_SERIES][writer->curves[curve].series];
}

static void keep_live_rows(struct named_rows *rows)
{
    struct named_rows old = *rows;
    *rows = (struct named_rows){0};
    for (size_t i = 0; i < old.series.count; i++) {
        if (is_live(&old.sums.rows.items[i])) {
            sample_table_add_row(&rows->sums, &old.sums.rows.items[i]);
            VEC_PUSH(&rows->series, old.series.items[i]);
        }
    }
    sample_table_clear(&old.sums);
    VEC_FREE(&old.series);
}

void step_writer_trim(struct step_writer *writer)
{
    size_t room = MIN(writer->sources->store->table_limit / 4, MOST_ROW_BYTES);
    if (row_bytes(writer) <= writer->bytes_after_trim + room)
        return;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        keep_live_rows(&writer->kinds[kind]);
    writer->bytes_after_trim = row_bytes(writer);
}
