#include "report/findings/memory_table.h"

#include <string.h>

#include "base/text.h"
#include "profile/sample_type.h"
#include "report/findings/ranking.h"
#include "tables/kinds.h"

static bool has_label(const struct profile *profile, size_t sample, const char *key,
                      const char *text)
{
    const char *own = ranking_label(profile, sample, key);
    return own != NULL && strcmp(own, text) == 0;
}

/* Whatever has no part that is known here counts as unknown, so that the sum holds. */
static enum memory_part part_of(const struct profile *profile, size_t sample)
{
    int part = 0;
    while (part < PART_UNKNOWN &&
           !has_label(profile, sample, RESIDENT_PART_LABEL, memory_part_spec(part).id))
        part++;
    return part;
}

static enum malloc_id allocator_of(const struct profile *profile, size_t sample)
{
    int id = MALLOC_COUNT - 1;
    while (id > MALLOC_OTHER &&
           !has_label(profile, sample, RESIDENT_ALLOCATOR_LABEL, malloc_spec(id).name))
        id--;
    return id;
}

static int64_t pinning_bytes(const struct profile *profile, size_t sample)
{
    const struct profile_sample *stack = &profile->samples.items[sample];
    for (uint32_t i = 0; i < stack->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[stack->first_label + i];
        if (strcmp(profile_text(profile, label->key), RESIDENT_PINNED_LABEL) == 0)
            return label->number;
    }
    return 0;
}

static bool is_in_part(const struct profile *profile, size_t sample, const void *part)
{
    return part_of(profile, sample) == *(const enum memory_part *)part;
}

static bool is_pin_of(const struct profile *profile, size_t sample, const void *id)
{
    return pinning_bytes(profile, sample) > 0 &&
           allocator_of(profile, sample) == *(const enum malloc_id *)id;
}

/* A mark such as "[heap]" is the root of every stack, and tells nothing as a caller. */
static struct finding_rows rank(struct memory_table *table, const struct view *view,
                                struct ranking_request request)
{
    struct finding_rows rows = ranking_build(view, &request, &table->storage);
    for (size_t i = 0; i < rows.count; i++) {
        struct finding_row *row = (struct finding_row *)&rows.items[i];
        row->caller = row->caller != NULL && *row->caller == '[' ? NULL : row->caller;
    }
    return rows;
}

static void sum_allocators(struct memory_moment *moment, const struct view *view)
{
    const struct profile *profile = view->profile;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t value = view_value(view, sample);
        if (value <= 0 || part_of(profile, sample) != PART_ALLOCATOR)
            continue;
        struct allocator_account *account = &moment->allocators[allocator_of(profile, sample)];
        int kind = 0;
        while (kind < KEPT_UNSORTED &&
               !has_label(profile, sample, RESIDENT_DETAIL_LABEL, kept_name(kind)))
            kind++;
        account->bytes = view_add(account->bytes, value);
        account->kinds[kind] = view_add(account->kinds[kind], value);
        account->pinning_bytes = view_add(account->pinning_bytes, pinning_bytes(profile, sample));
    }
}

static int heaviest_first(const void *a, const void *b)
{
    return COMPARE(((const struct finding_row *)b)->value, ((const struct finding_row *)a)->value);
}

/* An allocator's rows are what it keeps. The sites that pin it have a list of their own. */
static void list_kept(struct memory_table *table, struct memory_moment *moment)
{
    struct finding_row *rows =
        arena_alloc(&table->storage, sizeof *rows * MALLOC_COUNT * KEPT_COUNT);
    size_t count = 0;
    for (int id = 0; id < MALLOC_COUNT; id++) {
        for (int kind = 0; kind < KEPT_COUNT; kind++) {
            if (moment->allocators[id].kinds[kind] <= 0)
                continue;
            char *name = xasprintf("[%s: %s]", malloc_spec(id).name, kept_name(kind));
            rows[count++] = (struct finding_row){arena_copy(&table->storage, name, strlen(name)),
                                                 .value = moment->allocators[id].kinds[kind]};
            free(name);
        }
    }
    qsort(rows, count, sizeof *rows, heaviest_first);
    moment->parts[PART_ALLOCATOR].items = rows;
    moment->parts[PART_ALLOCATOR].count = count;
}

static void read_moment(struct memory_table *table, struct memory_moment *moment,
                        const struct view *view, size_t row_count)
{
    for (enum memory_part part = 0; part < PART_COUNT; part++) {
        moment->parts[part] =
            rank(table, view,
                 (struct ranking_request){row_count, .wants = is_in_part, .context = &part});
        moment->resident_bytes = view_add(moment->resident_bytes, moment->parts[part].total);
    }
    moment->largest =
        rank(table, view, (struct ranking_request){row_count, .reason_label = RESIDENT_PART_LABEL});
    for (size_t i = 0; i < moment->largest.count; i++) {
        struct finding_row *row = (struct finding_row *)&moment->largest.items[i];
        if (row->reason != NULL && strcmp(row->reason, memory_part_spec(PART_ALLOCATOR).id) == 0)
            row->reason = *row->function == '[' ? "kept" : "pins";
    }
    sum_allocators(moment, view);
    list_kept(table, moment);
    for (enum malloc_id id = 0; id < MALLOC_COUNT; id++)
        if (moment->allocators[id].pinning_bytes > 0)
            moment->allocators[id].pins =
                rank(table, view,
                     (struct ranking_request){row_count, .wants = is_pin_of, .context = &id});
    memory_moment_advise(table, moment);
}

static void read_comments(struct memory_table *table, const struct profile *profile)
{
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        if (!text_starts_with(text, RESIDENT_MOMENT_COMMENT))
            continue;
        char *at;
        unsigned long number = strtoul(text + strlen(RESIDENT_MOMENT_COMMENT), &at, 10);
        if (number >= MOMENT_COUNT)
            continue;
        struct memory_moment *moment = &table->moments[number];
        moment->exists = true;
        moment->at_ns = strtoll(at, &at, 10);
        moment->processes = view_add(moment->processes, strtoll(at, &at, 10));
        moment->is_at_exit = strtol(at, NULL, 10) != 0;
    }
}

bool memory_table_read(struct memory_table *table, const struct profile *profile, size_t row_count,
                       struct error *err)
{
    const struct profile_kind *kind = kind_of(KIND_RESIDENT);
    if (sample_type_find(profile, kind->types[MOMENT_PEAK][0]) < 0)
        return error_set(err, "this profile is not the table of resident memory; give the "
                              "recording's folder, its resident.pb.gz, pid:N or a URL");
    metadata_read(&table->metadata, profile);
    read_comments(table, profile);
    for (int moment = 0; moment < MOMENT_COUNT; moment++) {
        struct view_options options = view_options_default();
        options.sample_index = kind->types[moment][0];
        options.fold_runtime = true;
        struct view view;
        if (!table->moments[moment].exists)
            continue;
        if (!view_open(&view, profile, &options, NULL, err))
            return false;
        read_moment(table, &table->moments[moment], &view, row_count);
        view_close(&view);
    }
    return table->moments[MOMENT_LATEST].exists ||
           error_set(err, "there is no table of memory: the program ended before Sonde could look "
                          "at it, or /proc was not there");
}

void memory_table_free(struct memory_table *table)
{
    for (int moment = 0; moment < MOMENT_COUNT; moment++)
        VEC_FREE(&table->moments[moment].notes);
    metadata_free(&table->metadata);
    arena_free(&table->storage);
}
