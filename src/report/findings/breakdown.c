/* Results that divide another result's total in a different way. */
#include "report/findings/findings_builder.h"

#include <string.h>

enum { ROWS_IN_TEXT = 4 };

void row_sums_add(struct row_sums *sums, const char *name, int64_t value)
{
    uint32_t id = intern_add_text(&sums->names, name);
    if (id == sums->rows.count)
        VEC_PUSH(&sums->rows, {.function = intern_data(&sums->names, id)});
    sums->rows.items[id].value = view_add(sums->rows.items[id].value, value);
}

void row_sums_free(struct row_sums *sums)
{
    intern_free(&sums->names);
    VEC_FREE(&sums->rows);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct finding_row *a = left;
    const struct finding_row *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : strcmp(a->function, b->function);
}

void findings_add_breakdown(struct findings_builder *builder, struct finding whole,
                            finding_row_list *rows, const char *id, const char *title,
                            const char *text)
{
    VEC_SORT(rows, heaviest_first);
    size_t count = 0;
    while (count < rows->count && count < builder->options->row_count &&
           rows->items[count].value > 0)
        count++;
    struct finding_row *kept = arena_alloc(&builder->findings->storage, (count + 1) * sizeof *kept);
    for (size_t i = 0; i < count; i++) {
        kept[i] = rows->items[i];
        kept[i].function = finding_text(builder, "%s", kept[i].function);
        if (kept[i].caller != NULL)
            kept[i].caller = finding_text(builder, "%s", kept[i].caller);
    }
    whole.rows.items = kept;
    whole.rows.count = count;
    whole.folded = 0;
    struct buffer words = {0};
    buffer_puts(&words, text != NULL ? text : "");
    for (size_t i = 0; text == NULL && i < count && i < ROWS_IN_TEXT; i++)
        if (i == 0 || kept[i].value >= whole.rows.total / 50)
            buffer_printf(&words, "%s%s %s", i > 0 ? ", " : "",
                          finding_share(kept[i].value, whole.rows.total).text, kept[i].function);
    findings_add_result(builder, whole, id, title, &words);
}

void findings_add_titles(struct findings_builder *builder, const struct view *view,
                         struct finding whole)
{
    const struct profile *profile = view->profile;
    if (intern_find(&profile->strings, "title", strlen("title")) == INTERN_NONE)
        return;
    struct row_sums sums = {0};
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        const char *name = ranking_label(profile, sample, "title");
        name = name != NULL ? name : ranking_label(profile, sample, "process");
        if (name != NULL)
            row_sums_add(&sums, name, view_value(view, sample));
    }
    if (sums.rows.count > 1)
        findings_add_breakdown(builder, whole, &sums.rows, "titles", "By process",
                               "by the titles that they set; `-tagfocus title=RE` picks some");
    row_sums_free(&sums);
}
