#include "report/tags.h"

#include <string.h>

#include "base/map.h"
#include "profile/labels.h"
#include "profile/units.h"

static int by_key_then_value(const void *first, const void *second)
{
    const struct tag *a = first;
    const struct tag *b = second;
    int order =
        a->key != b->key ? strcmp(a->key, b->key) : COMPARE(llabs(b->value), llabs(a->value));
    return order != 0 ? order : strcmp(a->text, b->text);
}

static void total_keys(struct tag_table *table)
{
    struct tag *tags = table->tags.items;
    for (size_t first = 0, end = 0; first < table->tags.count;) {
        int64_t total = 0;
        for (; end < table->tags.count && tags[end].key == tags[first].key; end++)
            total = view_add(total, tags[end].value);
        for (; first < end; first++)
            tags[first].key_total = total;
    }
}

void tag_table_build(struct tag_table *table, const struct view *view, bool as_pprof)
{
    const struct profile *profile = view->profile;
    const char **units = profile_label_units(profile);
    struct short_text (*spell)(int64_t, const char *, const char *) =
        as_pprof ? unit_pprof_label : unit_label;
    struct map places = {0};
    *table = (struct tag_table){0};
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.items[i];
        for (size_t j = 0; j < sample->label_count; j++) {
            const struct profile_label *label = &profile->labels.items[sample->first_label + j];
            uint32_t text = intern_add_text(
                &table->texts,
                label->text != 0
                    ? profile_text(profile, label->text)
                    : spell(label->number, units[label->key], view->options.filters.unit).text);
            struct map_entry *place = map_insert(&places, (uint64_t)label->key << 32 | text);
            if (place->value == 0) {
                VEC_PUSH(&table->tags, (struct tag){.key = profile_text(profile, label->key),
                                                    .text = intern_data(&table->texts, text)});
                place->value = table->tags.count;
            }
            struct tag *tag = &table->tags.items[place->value - 1];
            tag->value = view_add(tag->value, view_value(view, i));
        }
    }
    VEC_SORT(&table->tags, by_key_then_value);
    total_keys(table);
    map_free(&places);
    free(units);
}

void tag_table_free(struct tag_table *table)
{
    VEC_FREE(&table->tags);
    intern_free(&table->texts);
}
