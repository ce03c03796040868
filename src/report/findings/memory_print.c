/* The table of resident memory for people and for programs. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "report/findings/findings_builder.h"
#include "report/findings/fit.h"
#include "report/findings/memory_table.h"

enum { MARGIN = 14, ROW_INDENT = 22, NARROWEST = 60, SHORTEST_CALLER = 12 };

static bool has_ended(const struct metadata *metadata)
{
    return metadata->ending != METADATA_RUNNING;
}

void memory_table_put_summary(struct buffer *out, const struct memory_table *table,
                              enum resident_moment which)
{
    const struct memory_moment *moment = &table->moments[which];
    const struct metadata *metadata = &table->metadata;
    buffer_puts(out, text_bytes(moment->resident_bytes).text);
    if (moment->processes > 1)
        buffer_printf(out, " in %" PRId64 " processes", moment->processes);
    int64_t early_ns = profile_value_sum(metadata->duration_ns, -MAX(moment->at_ns, 0));
    if (which == MOMENT_PEAK)
        buffer_printf(out, " at its peak, %s from the start", text_duration(moment->at_ns).text);
    else if (moment->at_ns == 0)
        buffer_puts(out, " now");
    else if (metadata->ending == METADATA_DETACHED)
        buffer_puts(out, " as Sonde left");
    else if (has_ended(metadata) && !moment->is_at_exit && early_ns > 10 * NS_PER_MS)
        buffer_printf(out, " at the last look, %s before the end", text_duration(early_ns).text);
    else if (has_ended(metadata))
        buffer_puts(out, " at the end");
    else
        buffer_printf(out, " at %s from the start", text_duration(moment->at_ns).text);
    /* The total is read more often than it is split. */
    if (which == MOMENT_PEAK && metadata->processes == 1 &&
        metadata->resident_peak_bytes / 21 * 20 > moment->resident_bytes)
        buffer_printf(out, " (it reached %s between looks)",
                      text_bytes(metadata->resident_peak_bytes).text);
}

static void put_row(struct text_output *output, const struct finding_row *row, size_t columns)
{
    buffer_printf(&output->text, "%*s%10s  ", ROW_INDENT, "", text_bytes(row->value).text);
    columns -= ROW_INDENT + 12;
    size_t width = fit_name(&output->text, row->function, *row->function == '[' ? 200 : columns);
    const char *arrow = row->skips_frames ? " ← … ← " : " ← ";
    width += fit_width(arrow, strlen(arrow));
    if (row->caller != NULL && width + SHORTEST_CALLER <= columns) {
        text_output_style(output, STYLE_FAINT);
        buffer_puts(&output->text, arrow);
        fit_name(&output->text, row->caller, columns - width);
        text_output_style(output, STYLE_PLAIN);
    }
    buffer_putc(&output->text, '\n');
}

static void put_part(struct text_output *output, const struct memory_moment *moment,
                     enum memory_part part, size_t columns)
{
    const struct finding_rows *rows = &moment->parts[part];
    text_output_style(output, text_output_heat(rows->total, moment->resident_bytes));
    buffer_printf(&output->text, "%12s %5s  ", text_bytes(rows->total).text,
                  finding_share(rows->total, moment->resident_bytes).text);
    text_output_style(output, STYLE_HEADING);
    buffer_printf(&output->text, "%-14s", memory_part_spec(part).id);
    text_output_style(output, STYLE_FAINT);
    buffer_puts(&output->text, memory_part_spec(part).about);
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
    for (size_t i = 0; i < rows->count && part != PART_STACKS && part != PART_SONDE; i++)
        if (rows->items[i].value >= moment->resident_bytes / 50)
            put_row(output, &rows->items[i], columns);
}

static void put_remark(struct text_output *output, const char *title, const char *text,
                       size_t columns)
{
    text_output_style(output, STYLE_WARM);
    buffer_printf(&output->text, "\n%-*s", MARGIN, title);
    text_output_style(output, STYLE_PLAIN);
    fit_paragraph(&output->text, text, MARGIN, columns);
}

static void put_heading(struct text_output *output, const struct memory_table *table,
                        enum resident_moment which, size_t columns)
{
    struct buffer summary = {0};
    memory_table_put_summary(&summary, table, which);
    text_output_style(output, STYLE_HEADING);
    buffer_printf(&output->text, "%-*s", MARGIN, "Resident");
    text_output_style(output, STYLE_PLAIN);
    fit_paragraph(&output->text, buffer_text(&summary), MARGIN, columns);
    buffer_free(&summary);
}

static void put_moment(struct text_output *output, const struct memory_table *table,
                       enum resident_moment which, size_t columns)
{
    const struct memory_moment *moment = &table->moments[which];
    put_heading(output, table, which, columns);
    for (int part = 0; part < PART_COUNT; part++)
        put_part(output, moment, part, columns);
    for (int id = 0; id < MALLOC_COUNT; id++)
        if (moment->allocators[id].is_notable)
            put_remark(output, "Allocator", moment->allocators[id].text, columns);
    VEC_EACH (note, &moment->notes)
        put_remark(output, "Unknown", *note, columns);
}

void memory_table_print(struct text_output *output, const struct memory_table *table,
                        enum resident_moment first, size_t columns)
{
    columns = MAX(columns, NARROWEST);
    put_moment(output, table, first, columns);
    const struct memory_moment *peak = &table->moments[MOMENT_PEAK];
    if (first == MOMENT_PEAK || !peak->exists)
        return;
    buffer_putc(&output->text, '\n');
    /* A peak that is much the same needs no second table. */
    if (peak->resident_bytes / 11 * 10 > table->moments[first].resident_bytes)
        put_moment(output, table, MOMENT_PEAK, columns);
    else
        put_heading(output, table, MOMENT_PEAK, columns);
}

static void put_rows_json(struct json *json, const char *key, const struct finding_rows *rows)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < rows->count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", rows->items[i].function);
        json_string(json, "caller", rows->items[i].caller);
        json_int(json, "bytes", rows->items[i].value);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_allocator_json(struct json *json, const struct allocator_account *account,
                               enum malloc_id id)
{
    static const char *const keys[KEPT_COUNT] = {"free_bytes", "cached_bytes",   "hole_bytes",
                                                 "gap_bytes",  "overhead_bytes", "estimated_bytes"};
    json_begin_object(json, NULL);
    json_string(json, "name", id != MALLOC_OTHER ? malloc_spec(id).name : NULL);
    json_int(json, "bytes", account->bytes);
    for (int kind = 0; kind < KEPT_COUNT; kind++)
        json_int(json, keys[kind], account->kinds[kind]);
    json_bool(json, "is_fragmented", account->is_fragmented);
    json_string(json, "remedy", account->remedy);
    put_rows_json(json, "pins", &account->pins);
    json_string(json, "text", account->text);
    json_end_object(json);
}

static void put_moment_json(struct json *json, const struct memory_moment *moment)
{
    json_int(json, "resident_bytes", moment->resident_bytes);
    json_begin_array(json, "parts");
    for (int part = 0; part < PART_COUNT; part++) {
        json_begin_object(json, NULL);
        json_string(json, "id", memory_part_spec(part).id);
        json_int(json, "bytes", moment->parts[part].total);
        json_string(json, "about", memory_part_spec(part).about);
        put_rows_json(json, "rows", &moment->parts[part]);
        json_end_object(json);
    }
    json_end_array(json);
    json_int(json, "at_ns", moment->at_ns);
    json_int(json, "processes", moment->processes);
    json_begin_array(json, "allocators");
    for (int id = 0; id < MALLOC_COUNT; id++)
        if (moment->allocators[id].bytes > 0)
            put_allocator_json(json, &moment->allocators[id], id);
    json_end_array(json);
    json_begin_array(json, "notes");
    VEC_EACH (note, &moment->notes)
        json_string(json, NULL, *note);
    json_end_array(json);
}

void memory_table_put_json(struct json *json, const char *key, const struct memory_table *table,
                           enum resident_moment first)
{
    json_begin_object(json, key);
    put_moment_json(json, &table->moments[first]);
    if (table->moments[MOMENT_PEAK].exists) {
        json_begin_object(json, "peak");
        put_moment_json(json, &table->moments[MOMENT_PEAK]);
        json_end_object(json);
    }
    json_end_object(json);
}
