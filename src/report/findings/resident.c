/* The table of resident memory, where the heap alone does not tell the story. */
#include "report/findings/findings_builder.h"

#include <signal.h>
#include <string.h>

#include "report/findings/memory_table.h"
#include "tables/kinds.h"

enum { SMALLEST_GAP = 32 << 20, GAP_PER_PROCESS = 8 << 20 };

/* The machine's own out-of-memory killer leaves no sign but the signal. */
bool findings_lack_memory(const struct findings_builder *builder)
{
    const struct metadata *metadata = &builder->metadata;
    return (metadata->ending == METADATA_SIGNALED && metadata->ending_code == SIGKILL) ||
           findings_find(builder->findings, "oom") ||
           findings_find(builder->findings, "memory-limit");
}

/* Code and files are there in any program, and the kernel can drop them. */
static bool has_gap(const struct memory_moment *moment)
{
    int64_t gap = view_add(view_add(moment->resident_bytes, -moment->parts[PART_HEAP].total),
                           -moment->parts[PART_FILES].total / 2);
    return moment->exists && gap >= SMALLEST_GAP && gap / GAP_PER_PROCESS >= moment->processes &&
           gap >= moment->resident_bytes / 3;
}

static void add_rows(struct findings_builder *builder, struct finding whole,
                     const struct finding_rows *rows, const char *id, const char *title,
                     const char *text)
{
    finding_row_list list = {0};
    VEC_APPEND(&list, rows->items, rows->count);
    VEC_EACH (row, &list)
        row->reason = row->reason != NULL ? finding_text(builder, "%s", row->reason) : NULL;
    findings_add_breakdown(builder, whole, &list, id, title, text);
    VEC_FREE(&list);
}

static void add_moment(struct findings_builder *builder, struct named_profile input,
                       const struct memory_table *table, enum resident_moment which)
{
    const struct memory_moment *moment = &table->moments[which];
    struct finding whole = {.level = FINDING_RESULT,
                            .profile = input.name,
                            .sample_type = kind_of(KIND_RESIDENT)->types[which][0],
                            .unit = "bytes",
                            .rows.total = moment->resident_bytes};
    struct finding_row parts[PART_COUNT];
    for (int part = 0; part < PART_COUNT; part++)
        parts[part] =
            (struct finding_row){memory_part_spec(part).id, .value = moment->parts[part].total};
    struct buffer text = {0};
    memory_table_put_summary(&text, table, which);
    add_rows(builder, whole, &(struct finding_rows){parts, .count = PART_COUNT}, "memory",
             "Resident", buffer_text(&text));
    add_rows(builder, whole, &moment->largest, "memory-sites", "Largest", "in resident memory");
    buffer_free(&text);
    for (int id = 0; id < MALLOC_COUNT; id++)
        if (moment->allocators[id].is_notable)
            warnings_add(&builder->allocator_notes, "%s", moment->allocators[id].text);
}

void findings_add_resident(struct findings_builder *builder, struct named_profile input,
                           bool is_needed)
{
    struct memory_table table = {0};
    if (input.profile != NULL && builder->recording_count <= 1 &&
        memory_table_read(&table, input.profile, builder->options->row_count, NULL)) {
        bool has_peak = table.moments[MOMENT_PEAK].exists;
        /* Only a parent learns which signal it was. */
        bool may_be_killed = builder->metadata.ending == METADATA_VANISHED &&
                             builder->metadata.crashed_processes == 0 &&
                             table.moments[MOMENT_PEAK].resident_bytes >= 2 * SMALLEST_GAP;
        if (is_needed || may_be_killed)
            add_moment(builder, input, &table, has_peak ? MOMENT_PEAK : MOMENT_LATEST);
        else if (has_gap(&table.moments[MOMENT_LATEST]))
            add_moment(builder, input, &table, MOMENT_LATEST);
        else if (has_gap(&table.moments[MOMENT_PEAK]))
            add_moment(builder, input, &table, MOMENT_PEAK);
    }
    memory_table_free(&table);
}
