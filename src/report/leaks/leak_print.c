/* A leak report for people and for programs. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "report/leaks/leak_report.h"

enum { PATHS_OF_A_GROUP = 3, STACK_LINES = 3, AMOUNT_WIDTH = 10, SMALLEST_PART = 200 };

/* Breaks at the last `separator` that fits, or else at the next one. */
static void put_wrapped(struct text_output *output, const char *first, const char *text,
                        const char *separator, size_t most_lines, size_t columns)
{
    size_t indent = strlen(first), room = MAX(columns, indent + 30) - indent;
    for (size_t line = 0; *text != '\0'; line++) {
        size_t length = strlen(text);
        const char *end = NULL;
        for (const char *at = strstr(text + 1, separator);
             length > room && at != NULL && (end == NULL || (size_t)(at - text) + 2 <= room);
             at = strstr(at + 1, separator))
            end = at;
        length = end != NULL ? (size_t)(end - text) : length;
        bool is_cut = end != NULL && line + 1 == most_lines;
        text_output_line(output, "%*s%.*s%s", (int)indent, line == 0 ? first : "", (int)length,
                         text, is_cut ? " …" : "");
        text = end == NULL || is_cut ? "" : end + 1;
    }
}

static void put_amount(struct buffer *out, struct leak_amount amount)
{
    buffer_printf(out, "%s in %" PRId64 " block%s", text_bytes(amount.bytes).text, amount.objects,
                  amount.objects == 1 ? "" : "s");
}

static void put_heading(struct text_output *output, const char *title, struct leak_amount amount,
                        const char *rest)
{
    struct buffer text = {0};
    if (amount.objects == 0)
        buffer_puts(&text, "nothing");
    else
        put_amount(&text, amount);
    buffer_putc(&output->text, '\n');
    text_output_style(output, STYLE_HEADING);
    buffer_puts(&output->text, title);
    text_output_style(output, STYLE_PLAIN);
    text_output_line(output, ": %s%s", buffer_text(&text), amount.objects == 0 ? "" : rest);
    buffer_free(&text);
}

static void put_entry(struct text_output *output, int indent, int64_t bytes, const char *text,
                      const char *separator, size_t columns)
{
    char *first = xasprintf("%*s  ", indent + AMOUNT_WIDTH, text_bytes(bytes).text);
    put_wrapped(output, first, text, separator, SIZE_MAX, columns);
    free(first);
}

static void put_stack(struct text_output *output, int indent, const char *stack, size_t columns)
{
    char *first = xasprintf("%*s  allocated by ", indent + AMOUNT_WIDTH, "");
    text_output_style(output, STYLE_FAINT);
    put_wrapped(output, first, stack, " < ", STACK_LINES, columns);
    text_output_style(output, STYLE_PLAIN);
    free(first);
}

static void put_rest(struct text_output *output, size_t count, const char *what, int64_t bytes)
{
    if (count > 0)
        text_output_line(output, "%*s  in %zu more %s%s", AMOUNT_WIDTH, text_bytes(bytes).text,
                         count, what, count == 1 ? "" : "s");
}

static void print_lost(struct text_output *output, const struct leak_group *lost, size_t row_count,
                       size_t columns)
{
    int64_t rest = lost->amount.bytes;
    row_count = MIN(row_count, lost->rows.count);
    for (const struct leak_row *row = lost->rows.items; row < lost->rows.items + row_count; row++) {
        struct buffer text = {0};
        buffer_printf(&text, "%" PRId64 " block%s", row->amount.objects,
                      row->amount.objects == 1 ? "" : "s");
        if (row->depth > 0)
            buffer_printf(&text, " of %s, not sampled", row->path[0]);
        if (row->indirect_bytes > 0)
            buffer_printf(&text, "; other lost blocks point to %s",
                          row->indirect_bytes == row->amount.bytes
                              ? "them"
                              : text_bytes(row->indirect_bytes).text);
        put_entry(output, 0, row->amount.bytes, buffer_text(&text), " ", columns);
        put_stack(output, 0, row->allocated_by, columns);
        rest = profile_value_sum(rest, (int64_t) - (uint64_t)row->amount.bytes);
        buffer_free(&text);
    }
    put_rest(output, lost->rows.count - row_count, "place", rest);
}

static void put_owner(struct buffer *text, const struct leak_group *group)
{
    if (strcmp(group->kind, "global") == 0)
        buffer_printf(text, "global %s", group->name);
    else if (strcmp(group->kind, "frame") == 0)
        buffer_printf(text, "a frame of %s, in thread %s", group->name, group->thread);
    else if (strcmp(group->kind, "thread-local") == 0)
        buffer_printf(text, "the thread-local variables of thread %s", group->thread);
    else if (strcmp(group->kind, "kernel") == 0)
        buffer_printf(text, "the kernel, for %s", group->name);
    else if (strcmp(group->kind, "mapping") == 0)
        buffer_puts(text, "mapped memory, such as an arena or a garbage collector's heap");
    else
        buffer_puts(text, group->name);
}

static void print_paths(struct text_output *output, const struct leak_group *group, size_t columns)
{
    enum { INDENT = 6 };
    for (size_t i = 0; i < MIN(group->rows.count, PATHS_OF_A_GROUP); i++) {
        const struct leak_row *row = &group->rows.items[i];
        if (i > 0 && row->amount.bytes < group->amount.bytes / 20)
            break;
        struct buffer text = {0};
        for (size_t step = *group->kind == '\0'; step < row->depth; step++)
            buffer_printf(&text, "%s%s", text.size > 0 ? " > " : "", row->path[step]);
        put_entry(output, INDENT, row->amount.bytes, buffer_text(&text), " > ", columns);
        put_stack(output, INDENT, row->allocated_by, columns);
        buffer_free(&text);
    }
}

static void print_groups(struct text_output *output, const struct leak_section *section,
                         const char *what, size_t row_count, size_t columns)
{
    int64_t rest = section->amount.bytes;
    size_t shown = 0;
    for (; shown < MIN(row_count, section->groups.count); shown++) {
        const struct leak_group *group = &section->groups.items[shown];
        struct buffer text = {0};
        put_owner(&text, group);
        buffer_printf(&text, " (%" PRId64 " block%s)", group->amount.objects,
                      group->amount.objects == 1 ? "" : "s");
        put_entry(output, 0, group->amount.bytes, buffer_text(&text), " ", columns);
        if (shown < PATHS_OF_A_GROUP ||
            group->amount.bytes >= section->amount.bytes / SMALLEST_PART)
            print_paths(output, group, columns);
        rest = profile_value_sum(rest, (int64_t) - (uint64_t)group->amount.bytes);
        buffer_free(&text);
    }
    put_rest(output, section->groups.count - shown, what, rest);
}

void leak_report_print(struct text_output *output, const struct leak_report *report,
                       size_t row_count, size_t columns)
{
    struct buffer pause = {0};
    leak_summary_put_pause(&report->summary, &pause);
    text_output_line(output, "%s", buffer_text(&pause));
    buffer_free(&pause);
    if (report->lost.groups.count + report->kept.groups.count + report->undecided.groups.count >
        0) {
        put_heading(output, "Lost", report->lost.amount, ", which the program cannot reach");
        VEC_EACH (lost, &report->lost.groups)
            print_lost(output, lost, row_count, columns);
        put_heading(output, "Kept", report->kept.amount, ", by owner");
        print_groups(output, &report->kept, "owner", row_count, columns);
    }
    if (report->undecided.groups.count > 0) {
        put_heading(output, "Undecided", report->undecided.amount, ", by reason");
        print_groups(output, &report->undecided, "reason", row_count, columns);
    }
    if (report->summary.notes.lines.count > 0)
        buffer_putc(&output->text, '\n');
    VEC_EACH (note, &report->summary.notes.lines)
        put_wrapped(output, "Note: ", *note, " ", SIZE_MAX, columns);
}

static void put_json_amount(struct json *json, struct leak_amount amount)
{
    json_int(json, "objects", amount.objects);
    json_int(json, "bytes", amount.bytes);
}

static void put_json_text(struct json *json, const char *key, const char *text)
{
    json_string(json, key, *text != '\0' ? text : NULL);
}

static void put_json_paths(struct json *json, const struct leak_group *group, size_t row_count)
{
    put_json_amount(json, group->amount);
    json_begin_array(json, "paths");
    for (size_t i = 0; i < MIN(row_count, group->rows.count); i++) {
        const struct leak_row *row = &group->rows.items[i];
        json_begin_object(json, NULL);
        put_json_amount(json, row->amount);
        json_begin_array(json, "path");
        for (size_t step = 0; step < row->depth; step++)
            json_string(json, NULL, row->path[step]);
        json_end_array(json);
        put_json_text(json, "allocated_by", row->allocated_by);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_json_lost(struct json *json, const struct leak_section *lost, size_t row_count)
{
    json_begin_object(json, "lost");
    put_json_amount(json, lost->amount);
    json_begin_array(json, "sites");
    VEC_EACH (group, &lost->groups) {
        for (size_t i = 0; i < MIN(row_count, group->rows.count); i++) {
            const struct leak_row *row = &group->rows.items[i];
            json_begin_object(json, NULL);
            put_json_amount(json, row->amount);
            json_int(json, "indirect_bytes", row->indirect_bytes);
            put_json_text(json, "allocated_by", row->allocated_by);
            json_string(json, "type", row->depth > 0 ? row->path[0] : NULL);
            json_end_object(json);
        }
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_json_groups(struct json *json, const struct leak_section *section, bool is_kept,
                            size_t row_count)
{
    json_begin_object(json, is_kept ? "kept" : "undecided");
    put_json_amount(json, section->amount);
    json_begin_array(json, is_kept ? "owners" : "reasons");
    for (size_t i = 0; i < MIN(row_count, section->groups.count); i++) {
        const struct leak_group *group = &section->groups.items[i];
        json_begin_object(json, NULL);
        json_string(json, is_kept ? "name" : "reason", group->name);
        if (is_kept) {
            json_string(json, "kind", group->kind);
            put_json_text(json, "thread", group->thread);
        }
        put_json_paths(json, group, row_count);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void leak_report_put_json(struct json *json, const char *key, const struct leak_report *report,
                          size_t row_count)
{
    json_begin_object(json, key);
    json_int(json, "processes", report->summary.processes);
    json_int(json, "paused_ns", report->summary.paused_ns);
    json_bool(json, "at_end", report->summary.is_at_end);
    put_json_lost(json, &report->lost, row_count);
    put_json_groups(json, &report->kept, true, row_count);
    put_json_groups(json, &report->undecided, false, row_count);
    json_begin_array(json, "notes");
    VEC_EACH (note, &report->summary.notes.lines)
        json_string(json, NULL, *note);
    json_end_array(json);
    json_end_object(json);
}
