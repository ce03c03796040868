/* samples.c: the reports that show each sample: traces and raw. */
#include <inttypes.h>
#include <string.h>

#include "profile/labels.h"
#include "profile/units.h"
#include "report/print/print.h"

#define TRACE_RULE "-----------+-------------------------------------------------------\n"

typedef VEC(struct profile_label) label_list;
typedef VEC(struct stack_walk) step_list;

static int by_kind_then_key(const struct profile_label *a, const struct profile_label *b,
                            const struct profile *profile)
{
    int order = COMPARE(a->text == 0, b->text == 0);
    return order != 0 ? order
                      : strcmp(profile_text(profile, a->key), profile_text(profile, b->key));
}

/* A sample's labels: text before numbers, each by key. */
static void sort_labels(label_list *labels, const struct profile *profile, size_t sample)
{
    const struct profile_sample *entry = &profile->samples.items[sample];
    labels->count = 0;
    for (size_t i = 0; i < entry->label_count; i++) {
        struct profile_label label = profile->labels.items[entry->first_label + i];
        size_t place = labels->count;
        VEC_PUSH(labels, label);
        /* By insertion, because the values of one key must keep their order. */
        for (; place > 0 && by_kind_then_key(&labels->items[place - 1], &label, profile) > 0;
             place--)
            labels->items[place] = labels->items[place - 1];
        labels->items[place] = label;
    }
}

static bool continues_key(const label_list *labels, size_t i)
{
    return i > 0 && i < labels->count && labels->items[i - 1].key == labels->items[i].key &&
           (labels->items[i - 1].text == 0) == (labels->items[i].text == 0);
}

/* Root first. */
static void walk_stack(step_list *steps, const struct view *view, size_t sample)
{
    steps->count = 0;
    for (struct stack_walk walk = view_walk(view, sample); view_step(view, &walk);)
        VEC_PUSH(steps, walk);
}

static void put_trace_labels(struct text_output *output, const struct profile *profile,
                             const label_list *labels, const char **units)
{
    for (size_t i = 0; i < labels->count; i++) {
        const struct profile_label *label = &labels->items[i];
        if (!continues_key(labels, i)) {
            text_output_right(output, profile_text(profile, label->key), 10);
            buffer_puts(&output->text, ": ");
        }
        buffer_putc(&output->text, ' ');
        text_put_printable(&output->text,
                           label->text != 0
                               ? profile_text(profile, label->text)
                               : unit_label(label->number, units[label->key], "auto").text);
        if (!continues_key(labels, i + 1))
            buffer_putc(&output->text, '\n');
    }
}

void print_traces(struct text_output *output, const struct view *view)
{
    const char **units = profile_label_units(view->profile);
    label_list labels = {0};
    step_list steps = {0};
    text_output_profile(output, view, NULL);
    for (size_t i = 0; i < view->profile->samples.count && text_output_continue(output); i++) {
        walk_stack(&steps, view, i);
        if (steps.count == 0)
            continue;
        buffer_puts(&output->text, TRACE_RULE);
        sort_labels(&labels, view->profile, i);
        put_trace_labels(output, view->profile, &labels, units);
        int64_t value = view_mean(view_value(view, i), view_count(view, i));
        for (size_t depth = steps.count; depth-- > 0 && text_output_continue(output);) {
            text_output_right(
                output, depth + 1 == steps.count ? view_label(view, value, NULL).text : "", 10);
            buffer_puts(&output->text, "   ");
            text_put_printable(&output->text, view_frame(view, steps.items[depth].frame)->name);
            buffer_puts(&output->text, steps.items[depth].inlined ? " (inline)\n" : "\n");
        }
    }
    buffer_puts(&output->text, TRACE_RULE);
    VEC_FREE(&labels);
    VEC_FREE(&steps);
    free(units);
}

static void put_json_labels(struct json *json, const struct profile *profile,
                            const label_list *labels)
{
    json_begin_array(json, "labels");
    VEC_EACH (label, labels) {
        json_begin_object(json, NULL);
        json_string(json, "key", profile_text(profile, label->key));
        if (label->text != 0)
            json_string(json, "value", profile_text(profile, label->text));
        else
            json_int(json, "value", label->number);
        if (label->text == 0 && label->unit != 0)
            json_string(json, "unit", profile_text(profile, label->unit));
        json_end_object(json);
    }
    json_end_array(json);
}

void print_traces_json(struct text_output *output, const struct view *view)
{
    label_list labels = {0};
    step_list steps = {0};
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "traces");
    for (size_t i = 0; i < view->profile->samples.count && text_output_continue(output); i++) {
        json_begin_object(&json, NULL);
        json_int(&json, "value",
                 view_scale(view, view_mean(view_value(view, i), view_count(view, i))));
        walk_stack(&steps, view, i);
        json_begin_array(&json, "stack");
        for (size_t depth = steps.count; depth-- > 0 && text_output_continue(output);)
            json_string(&json, NULL, view_frame(view, steps.items[depth].frame)->name);
        json_end_array(&json);
        sort_labels(&labels, view->profile, i);
        put_json_labels(&json, view->profile, &labels);
        json_end_object(&json);
    }
    json_end_array(&json);
    text_output_end_json(&json);
    VEC_FREE(&labels);
    VEC_FREE(&steps);
}

static void put_raw_labels(struct text_output *output, const struct profile *profile,
                           const label_list *labels)
{
    struct buffer line = {0};
    for (size_t i = 0; i < labels->count; i++) {
        const struct profile_label *label = &labels->items[i];
        buffer_putc(&line, ' ');
        if (!continues_key(labels, i))
            buffer_printf(&line, "%s:[", profile_text(profile, label->key));
        if (label->text != 0)
            buffer_puts(&line, profile_text(profile, label->text));
        else
            buffer_printf(&line, "%" PRId64 "%s%s", label->number, label->unit != 0 ? " " : "",
                          profile_text(profile, label->unit));
        if (!continues_key(labels, i + 1))
            buffer_putc(&line, ']');
        if (i + 1 == labels->count || (label->text != 0 && label[1].text == 0)) {
            text_output_line(output, "%15s%s", "", buffer_text(&line));
            line.size = 0;
        }
    }
    buffer_free(&line);
}

static void put_raw_samples(struct text_output *output, const struct profile *profile)
{
    label_list labels = {0};
    for (size_t i = 0; i < profile->samples.count && text_output_continue(output); i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        for (size_t type = 0; type < profile->sample_types.count; type++)
            buffer_printf(&output->text, " %10" PRId64, profile_values(profile, i)[type]);
        buffer_puts(&output->text, ": ");
        for (size_t depth = 0; depth < sample->frame_count; depth++)
            buffer_printf(&output->text, "%" PRIu32 " ",
                          profile->frames.items[sample->first_frame + depth] + 1);
        buffer_putc(&output->text, '\n');
        sort_labels(&labels, profile, i);
        put_raw_labels(output, profile, &labels);
    }
    VEC_FREE(&labels);
}

static void put_raw_header(struct text_output *output, const struct profile *profile)
{
    VEC_EACH (comment, &profile->comments)
        text_output_line(output, "Comment: %s", profile_text(profile, *comment));
    if (profile->doc_url != 0)
        text_output_line(output, "Doc: %s", profile_text(profile, profile->doc_url));
    text_output_line(output, "PeriodType: %s %s", profile_text(profile, profile->period_type.type),
                     profile_text(profile, profile->period_type.unit));
    text_output_line(output, "Period: %" PRId64, profile->period);
    text_output_time(output, profile->time_ns);
    if (profile->duration_ns != 0)
        text_output_line(output, "Duration: %s",
                         unit_label(profile->duration_ns, "ns", "auto").text);
    text_output_line(output, "Samples:");
    struct buffer types = {0};
    VEC_EACH (type, &profile->sample_types)
        buffer_printf(&types, "%s%s/%s%s", types.size > 0 ? " " : "",
                      profile_text(profile, type->type), profile_text(profile, type->unit),
                      type->type == profile->default_sample_type ? "[dflt]" : "");
    text_output_line(output, "%s", buffer_text(&types));
    buffer_free(&types);
}

static void put_raw_location(struct text_output *output, const struct profile *profile,
                             size_t index)
{
    const struct profile_location *location = &profile->locations.items[index];
    buffer_printf(&output->text, "%6zu: 0x%" PRIx64 " ", index + 1, location->address);
    if (location->mapping != PROFILE_NO_MAPPING)
        buffer_printf(&output->text, "M=%" PRIu32 " ", location->mapping + 1);
    buffer_puts(&output->text, location->is_folded ? "[F] " : "");
    buffer_puts(&output->text, location->line_count == 0 ? "\n" : "");
    for (size_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.items[location->first_line + i];
        const struct profile_function *function = &profile->functions.items[line->function];
        bool differs = function->name != function->system_name;
        text_output_line(
            output, "%*s%s %s:%" PRId32 ":%" PRId32 " s=%" PRId32 "%s%s%s", i > 0 ? 13 : 0, "",
            profile_text(profile, function->name), profile_text(profile, function->file),
            line->line, line->column, function->start_line, differs ? "(" : "",
            differs ? profile_text(profile, function->system_name) : "", differs ? ")" : "");
    }
}

void print_raw(struct text_output *output, const struct view *view)
{
    const struct profile *profile = view->profile;
    put_raw_header(output, profile);
    put_raw_samples(output, profile);
    text_output_line(output, "Locations");
    for (size_t i = 0; i < profile->locations.count && text_output_continue(output); i++)
        put_raw_location(output, profile, i);
    text_output_line(output, "Mappings");
    VEC_EACH (mapping, &profile->mappings)
        text_output_line(
            output, "%td: 0x%" PRIx64 "/0x%" PRIx64 "/0x%" PRIx64 " %s %s %s%s%s%s",
            mapping - profile->mappings.items + 1, mapping->start, mapping->limit, mapping->offset,
            profile_text(profile, mapping->file), profile_text(profile, mapping->build_id),
            mapping->has_functions ? "[FN]" : "", mapping->has_filenames ? "[FL]" : "",
            mapping->has_line_numbers ? "[LN]" : "", mapping->has_inline_frames ? "[IN]" : "");
}

void print_comments(struct text_output *output, const struct view *view)
{
    VEC_EACH (comment, &view->profile->comments)
        text_output_line(output, "%s", profile_text(view->profile, *comment));
}
