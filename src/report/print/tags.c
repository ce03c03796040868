/* tags.c: the value under each label. */
#include "report/tags.h"

#include "report/print/print.h"

static void put_tag_value(struct buffer *out, const struct view *view, const struct tag *tag)
{
    buffer_puts(out, view_label(view, tag->value, NULL).text);
    if (view->total > 0)
        buffer_printf(out, " (%s)", text_output_percent(tag->value, view->total).text);
    buffer_putc(out, ':');
}

/* All the tags of one key. */
static void put_tag_group(struct text_output *output, const struct view *view,
                          const struct tag *tags, size_t count)
{
    struct buffer cell = {0};
    size_t width = 0;
    for (size_t i = 0; i < count; i++, cell.size = 0) {
        put_tag_value(&cell, view, &tags[i]);
        width = cell.size > width ? cell.size : width;
    }
    text_output_style(output, STYLE_HEADING);
    size_t indent = text_output_right(output, tags->key, text_output_width(tags->key) + 1) + 1;
    buffer_printf(&output->text, ": Total %s of %s", view_label(view, tags->key_total, NULL).text,
                  view_label(view, view->total, NULL).text);
    if (view->total > 0)
        buffer_printf(&output->text, " (%s)",
                      text_output_percent(tags->key_total, view->total).text);
    text_output_style(output, STYLE_PLAIN);
    buffer_putc(&output->text, '\n');
    for (size_t i = 0; i < count; i++, cell.size = 0) {
        put_tag_value(&cell, view, &tags[i]);
        text_output_right(output, buffer_text(&cell), indent + 1 + width);
        text_output_line(output, " %s", tags[i].text);
    }
    buffer_putc(&output->text, '\n');
    buffer_free(&cell);
}

static void put_json_tag_group(struct json *json, const struct view *view, const struct tag *tags,
                               size_t count)
{
    json_begin_object(json, NULL);
    json_string(json, "key", tags->key);
    json_int(json, "total", view_scale(view, tags->key_total));
    json_begin_array(json, "rows");
    for (size_t i = 0; i < count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", tags[i].text);
        json_int(json, "value", view_scale(view, tags[i].value));
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

/* As text, or into `json` if there is one. */
static void put_tag_groups(struct text_output *output, struct json *json, const struct view *view)
{
    struct tag_table table;
    tag_table_build(&table, view, json != NULL);
    const struct tag *tags = table.tags.items;
    for (size_t first = 0, end = 0; first < table.tags.count; first = end) {
        while (end < table.tags.count && tags[end].key == tags[first].key)
            end++;
        if (json != NULL)
            put_json_tag_group(json, view, tags + first, end - first);
        else
            put_tag_group(output, view, tags + first, end - first);
    }
    tag_table_free(&table);
}

void print_tags(struct text_output *output, const struct view *view)
{
    put_tag_groups(output, NULL, view);
}

void print_tags_json(struct text_output *output, const struct view *view)
{
    struct json json = text_output_begin_json(output, view);
    json_begin_array(&json, "tags");
    put_tag_groups(output, &json, view);
    json_end_array(&json);
    text_output_end_json(&json);
}
