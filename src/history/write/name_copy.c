#include "history/write/name_copy.h"

#include <string.h>

#include "base/text.h"
#include "profile/metadata.h"

/* How much of the room each way of keeping a series may fill. */
#define WHOLE_PART 0.7
#define UNLABELLED_PART 0.9

static uint32_t copy_record(struct name_copy *copy, enum name_table table, uint32_t id);

/* NOLINTNEXTLINE(misc-no-recursion): once for each table */
static uint32_t copy_stack(struct name_copy *copy, uint32_t stack)
{
    uint32_t *ids = copy->ids[NAMES_STACK];
    uint32_t missing[NAMES_MAX_DEPTH];
    size_t count = 0;
    uint32_t location;
    for (; stack != 0 && ids[stack] == 0; stack = names_pop(copy->from, stack, &location))
        missing[count++] = stack;
    uint32_t callers = ids[stack];
    while (count-- > 0) {
        names_pop(copy->from, missing[count], &location);
        uint64_t fields[STACK_FIELDS] = {callers, copy_record(copy, NAMES_LOCATION, location)};
        callers = ids[missing[count]] = names_add(copy->to, NAMES_STACK, fields, STACK_FIELDS);
    }
    return callers;
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static uint32_t copy_record(struct name_copy *copy, enum name_table table, uint32_t id)
{
    uint32_t *copied = &copy->ids[table][id];
    if (id == 0 || *copied != 0)
        return *copied;
    if (table == NAMES_TEXT)
        return *copied = names_add_text(copy->to, names_text(copy->from, id));
    if (table == NAMES_STACK)
        return copy_stack(copy, id);
    struct name_record record;
    names_get(copy->from, table, id, &record);
    for (size_t i = 0; i < record.count; i++) {
        enum name_table target = names_field_table(table, i);
        if (target != NAMES_TABLES)
            record.fields[i] = copy_record(copy, target, record.fields[i]);
    }
    return *copied = names_add(copy->to, table, record.fields, record.count);
}

void name_copy_init(struct name_copy *copy, const struct history_names *from,
                    struct history_names *to)
{
    *copy = (struct name_copy){from, to, .is_folded = xcalloc(from->series.count, sizeof(bool))};
    for (int table = 0; table < NAMES_TABLES; table++)
        copy->ids[table] = xcalloc(intern_count(&from->tables[table]), sizeof(uint32_t));
    for (size_t kind = 1; kind < from->kinds.count; kind++)
        copy_record(copy, NAMES_KIND, kind);
}

void name_copy_free(struct name_copy *copy)
{
    for (int table = 0; table < NAMES_TABLES; table++)
        free(copy->ids[table]);
    free(copy->is_folded);
    *copy = (struct name_copy){0};
}

uint32_t name_copy_series(struct name_copy *copy, uint32_t series)
{
    uint32_t known = copy->ids[NAMES_SERIES][series];
    return known != 0 ? known : copy_record(copy, NAMES_SERIES, series);
}

bool names_fit(const struct history_names *names, struct name_room room, double part)
{
    return (double)names_bytes(names) <= (double)room.memory * part &&
           (double)names->record_bytes <= (double)room.file * part;
}

static uint32_t copy_some_labels(struct name_copy *copy, uint32_t labels, const char *const *keys)
{
    struct name_record record;
    names_get(copy->from, NAMES_LABELS, labels, &record);
    size_t kept = 0;
    for (const uint64_t *label = record.fields; label < record.fields + record.count;
         label += LABEL_FIELDS) {
        const char *key = names_text(copy->from, label[LABEL_KEY]);
        const char *text = names_text(copy->from, label[LABEL_TEXT]);
        /* A lock without a name is still a lock. */
        text = strcmp(key, "lock") == 0 && text_starts_with(text, "0x") ? FRAME_NAME_FOLDED : text;
        if (!text_is_one_of(key, keys))
            continue;
        uint64_t fields[LABEL_FIELDS] = {names_add_text(copy->to, key),
                                         names_add_text(copy->to, text)};
        memcpy(record.fields + kept, fields, sizeof fields);
        kept += LABEL_FIELDS;
    }
    return names_add(copy->to, NAMES_LABELS, record.fields, kept);
}

/* With `may_add` false, 0 if there is no such record yet. */
static uint32_t obtain(struct name_copy *copy, enum name_table table, const uint64_t *fields,
                       size_t count, bool may_add)
{
    return may_add ? names_add(copy->to, table, fields, count)
                   : names_find(copy->to, table, fields, count);
}

static uint32_t obtain_series(struct name_copy *copy, uint32_t kind, uint32_t stack,
                              uint32_t labels, bool may_add)
{
    uint64_t fields[SERIES_FIELDS + HISTORY_MAX_TYPES] = {kind, stack, labels, 1, 1, 1, 1};
    size_t count = SERIES_FIELDS + copy->to->kinds.items[kind].type_count;
    return stack != 0 ? obtain(copy, NAMES_SERIES, fields, count, may_add) : 0;
}

static uint32_t add_folded_root(struct history_names *names)
{
    uint64_t name = names_add_text(names, FRAME_NAME_FOLDED);
    uint64_t function = names_add(names, NAMES_FUNCTION, (uint64_t[]){name, name, 0, 0}, 4);
    uint64_t fields[LOCATION_FIELDS + LINE_FIELDS] = {[LOCATION_FIELDS] = function};
    uint64_t location = names_add(names, NAMES_LOCATION, fields, COUNT_OF(fields));
    return names_add(names, NAMES_STACK, (uint64_t[]){0, location}, STACK_FIELDS);
}

static uint32_t fold_series(struct name_copy *copy, const struct history_series *old, uint32_t root,
                            struct name_room room)
{
    static const char *const most[] = {"process", "lock", "reason", "call", "state", NULL};
    static const char *const fewest[] = {"reason", "call", "state", NULL};
    bool keeps_callers = names_fit(copy->to, room, UNLABELLED_PART);
    bool keeps_leaf = names_fit(copy->to, room, 1);
    uint32_t labels = copy_some_labels(copy, old->labels, keeps_leaf ? most : fewest);
    uint32_t stack = keeps_callers ? copy_stack(copy, old->stack) : 0;
    stack = stack != 0 ? stack : copy->ids[NAMES_STACK][old->stack];
    uint32_t series = obtain_series(copy, old->kind, stack, labels, keeps_leaf);
    if (series != 0)
        return series;

    uint32_t leaf;
    bool is_root = names_pop(copy->from, old->stack, &leaf) == 0;
    leaf = keeps_leaf ? copy_record(copy, NAMES_LOCATION, leaf) : copy->ids[NAMES_LOCATION][leaf];
    if (leaf != 0 && !is_root) {
        stack = obtain(copy, NAMES_STACK, (uint64_t[]){root, leaf}, STACK_FIELDS, keeps_leaf);
        series = obtain_series(copy, old->kind, stack, labels, keeps_leaf);
    }
    return series != 0 ? series : obtain_series(copy, old->kind, root, labels, true);
}

void name_copy_within(struct name_copy *copy, const uint32_t *ranked, struct name_room room)
{
    uint32_t root = add_folded_root(copy->to);
    for (size_t i = 0; i + 1 < copy->from->series.count; i++) {
        const struct history_series *old = &copy->from->series.items[ranked[i]];
        if (old->stack == 0 || names_fit(copy->to, room, WHOLE_PART)) {
            name_copy_series(copy, ranked[i]);
        } else {
            copy->ids[NAMES_SERIES][ranked[i]] = fold_series(copy, old, root, room);
            copy->is_folded[ranked[i]] = copy->has_folded = true;
        }
    }
}
