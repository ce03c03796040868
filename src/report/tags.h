/* tags.h: a view's value, broken down by each label. Not signal-safe. */
#ifndef SONDE_REPORT_TAGS_H
#define SONDE_REPORT_TAGS_H

#include "report/view.h"

struct tag {
    const char *key, *text; /* A number is spelled with its unit: "4KiB". */
    int64_t value;
    int64_t key_total; /* Of all tags with this key. */
};

struct tag_table {
    VEC(struct tag) tags; /* By key, then largest first. Equal keys are the same pointer. */
    struct intern texts;
};

/* The table borrows the view. `as_pprof` spells bytes as it does: "4kB". */
void tag_table_build(struct tag_table *table, const struct view *view, bool as_pprof);

void tag_table_free(struct tag_table *table);

#endif
