#include "report/leaks/leak_report.h"

#include <string.h>

#include "profile/labels.h"
#include "profile/runtime_frames.h"

enum { OBJECTS, BYTES, FRAMES_IN_TEXT = 16, DEEPEST_PATH = 64 };

/* Texts are interned, so equal ones have one address. */
struct group_key {
    const struct leak_section *section;
    const char *name, *kind, *thread;
};

struct row_key {
    size_t group;
    const char *allocated_by;
    const char *path[DEEPEST_PATH];
};

static const char *keep(struct leak_report *report, const char *text)
{
    return intern_data(&report->texts, intern_add_text(&report->texts, text));
}

static const char *label_of(const struct profile *profile, size_t sample, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, sample, key);
    return label != NULL ? profile_text(profile, label->text) : "";
}

static const struct profile_function *function_of(const struct profile *profile,
                                                  const struct profile_line *line)
{
    return &profile->functions.items[line->function];
}

static const char *name_at(const struct profile *profile, size_t sample, size_t depth)
{
    const struct profile_location *location =
        &profile->locations.items[profile_frames(profile, sample)[depth]];
    return location->line_count == 0
               ? "?"
               : profile_text(
                     profile,
                     function_of(profile, &profile->lines.items[location->first_line])->name);
}

static const char *spell_stack(struct leak_report *report, const struct profile *profile,
                               size_t sample)
{
    struct buffer text = {0};
    size_t shown = 0, count = profile->samples.items[sample].frame_count;
    for (size_t i = 0; i < count && shown < FRAMES_IN_TEXT; i++) {
        const struct profile_location *location =
            &profile->locations.items[profile_frames(profile, sample)[i]];
        for (size_t j = 0; j < location->line_count && shown < FRAMES_IN_TEXT; j++) {
            const struct profile_line *line = &profile->lines.items[location->first_line + j];
            const char *name = profile_text(profile, function_of(profile, line)->name);
            const char *file = profile_text(profile, function_of(profile, line)->file);
            if (shown == 0 && i + 1 < count && runtime_frame_kind(name) != RUNTIME_NONE)
                continue;
            buffer_printf(&text, "%s%.500s", shown++ > 0 ? " < " : "", name);
            if (line->line > 0)
                buffer_printf(&text, " (%.100s:%d)", basename(file), line->line);
            shown = strcmp(name, "main") == 0 ? FRAMES_IN_TEXT : shown;
        }
    }
    const char *kept = keep(report, buffer_text(&text));
    buffer_free(&text);
    return kept;
}

static void add_amount(struct leak_amount *sum, const int64_t *values)
{
    sum->objects = profile_value_sum(sum->objects, values[OBJECTS]);
    sum->bytes = profile_value_sum(sum->bytes, values[BYTES]);
}

static struct leak_row *add_row(struct leak_report *report, struct leak_section *section,
                                struct group_key group_key, struct row_key *key, size_t depth,
                                const int64_t *values)
{
    group_key.section = section;
    key->group = intern_add(&report->groups, &group_key, sizeof group_key);
    if (key->group == report->group_places.count) {
        VEC_PUSH(&report->group_places, (uint32_t)section->groups.count);
        VEC_PUSH(&section->groups, {group_key.name, group_key.kind, .thread = group_key.thread});
    }
    struct leak_group *group = &section->groups.items[report->group_places.items[key->group]];
    uint32_t id =
        intern_add(&report->rows, key, offsetof(struct row_key, path) + depth * sizeof *key->path);
    if (id == report->row_places.count) {
        const char *stored = intern_data(&report->rows, id);
        VEC_PUSH(&report->row_places, (uint32_t)group->rows.count);
        VEC_PUSH(&group->rows, {.path = (const void *)(stored + offsetof(struct row_key, path)),
                                .depth = depth,
                                .allocated_by = key->allocated_by});
    }
    struct leak_row *row = &group->rows.items[report->row_places.items[id]];
    add_amount(&section->amount, values);
    add_amount(&group->amount, values);
    add_amount(&row->amount, values);
    return row;
}

static void add_sample(struct leak_report *report, const struct profile *profile, size_t sample)
{
    const char *verdict = label_of(profile, sample, LEAK_LABEL_VERDICT), *none = keep(report, "");
    const int64_t *values = profile_values(profile, sample);
    size_t count = profile->samples.items[sample].frame_count, depth = 0;
    struct group_key group = {NULL, none, none, none};
    struct row_key key = {.allocated_by = none};
    if (strcmp(verdict, LEAK_DIRECT) == 0 || strcmp(verdict, LEAK_INDIRECT) == 0) {
        if (count == 2 && strcmp(name_at(profile, sample, 1), FRAME_NAME_NOT_SAMPLED) == 0)
            key.path[depth++] = keep(report, name_at(profile, sample, 0));
        else
            key.allocated_by = spell_stack(report, profile, sample);
        struct leak_row *row = add_row(report, &report->lost, group, &key, depth, values);
        if (strcmp(verdict, LEAK_INDIRECT) == 0)
            row->indirect_bytes = profile_value_sum(row->indirect_bytes, values[BYTES]);
        return;
    }
    for (; depth < count && depth < DEEPEST_PATH; depth++)
        key.path[depth] = keep(report, name_at(profile, sample, count - 1 - depth));
    key.allocated_by = keep(report, label_of(profile, sample, LEAK_LABEL_ALLOCATED_BY));
    bool is_kept = strcmp(verdict, LEAK_KEPT) == 0 && depth > 0;
    group.name = is_kept ? key.path[0] : keep(report, label_of(profile, sample, LEAK_LABEL_REASON));
    group.kind = keep(report, label_of(profile, sample, LEAK_LABEL_ROOT));
    group.thread = keep(report, label_of(profile, sample, "thread"));
    add_row(report, is_kept ? &report->kept : &report->undecided, group, &key, depth, values);
}

bool leak_report_add(struct leak_report *report, const struct profile *profile, struct error *err)
{
    if (!leak_summary_read(&report->summary, profile) || profile->sample_types.count != 2)
        return error_set(err, "it is not one of Sonde's profiles `lost` and `kept`");
    for (size_t sample = 0; sample < profile->samples.count; sample++)
        add_sample(report, profile, sample);
    return true;
}

static int compare_rows(const void *a, const void *b)
{
    const struct leak_row *one = a, *other = b;
    return one->amount.bytes != other->amount.bytes
               ? COMPARE(other->amount.bytes, one->amount.bytes)
               : strcmp(one->allocated_by, other->allocated_by);
}

static int compare_groups(const void *a, const void *b)
{
    const struct leak_group *one = a, *other = b;
    return one->amount.bytes != other->amount.bytes
               ? COMPARE(other->amount.bytes, one->amount.bytes)
               : strcmp(one->name, other->name);
}

void leak_report_sort(struct leak_report *report)
{
    struct leak_section *sections[] = {&report->lost, &report->kept, &report->undecided};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        VEC_SORT(&sections[i]->groups, compare_groups);
        VEC_EACH (group, &sections[i]->groups)
            VEC_SORT(&group->rows, compare_rows);
    }
}

void leak_report_free(struct leak_report *report)
{
    struct leak_section *sections[] = {&report->lost, &report->kept, &report->undecided};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        VEC_EACH (group, &sections[i]->groups)
            VEC_FREE(&group->rows);
        VEC_FREE(&sections[i]->groups);
    }
    warnings_free(&report->summary.notes);
    intern_free(&report->texts);
    intern_free(&report->groups);
    intern_free(&report->rows);
    VEC_FREE(&report->group_places);
    VEC_FREE(&report->row_places);
}
