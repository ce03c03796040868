#include "history/file/entries.h"

#include "base/map.h"

static int compare_times(const struct history_entry *a, const struct history_entry *b)
{
    return a->from_ns != b->from_ns ? COMPARE(a->from_ns, b->from_ns) : COMPARE(a->to_ns, b->to_ns);
}

struct placed_entry {
    uint64_t key;
    const struct history_entry *entry;
};

static int compare_keys(const void *a, const void *b)
{
    return COMPARE(((const struct placed_entry *)a)->key, ((const struct placed_entry *)b)->key);
}

static int compare_entries(const void *a, const void *b)
{
    return compare_times(a, b);
}

/* Most groups are the few samples of one tick. */
static void sort_group(struct placed_entry *group, size_t count)
{
    if (count > 16) {
        qsort(group, count, sizeof *group, compare_keys);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct placed_entry moved = group[i];
        size_t at = i;
        for (; at > 0 && group[at - 1].key > moved.key; at--)
            group[at] = group[at - 1];
        group[at] = moved;
    }
}

/* As the nearest multiple of its unit, and what is left. */
static void put_value(struct buffer *columns, int64_t value, int64_t unit)
{
    if (unit <= 1) {
        varint_put(&columns[0], zigzag(value));
        return;
    }
    int64_t multiple = value / unit + value % unit * 2 / unit;
    varint_put(&columns[0], zigzag(multiple));
    varint_put(&columns[1], zigzag((int64_t)((uint64_t)value - (uint64_t)multiple * unit)));
}

static void put_thread(struct buffer *column, struct map *threads, uint32_t tid)
{
    size_t known = threads->count;
    struct map_entry *thread = map_insert(threads, tid);
    if (threads->count > known)
        thread->value = known;
    varint_put(column, thread->value);
    if (threads->count > known)
        varint_put(column, tid);
}

void entries_encode(const struct history_names *names, uint32_t kind, struct history_entry *entries,
                    size_t count, struct buffer *body)
{
    size_t in_order = 1;
    while (in_order < count && compare_times(&entries[in_order - 1], &entries[in_order]) <= 0)
        in_order++;
    if (in_order < count)
        qsort(entries, count, sizeof *entries, compare_entries);

    size_t type_count = names->kinds.items[kind].type_count;
    struct buffer columns[ENTRY_COLUMNS] = {0};
    struct map threads = {0};
    VEC(struct placed_entry) group = {0};
    int64_t last_ns = 0;
    for (size_t next = 0; next < count;) {
        const struct history_entry *first = &entries[next];
        for (group.count = 0; next < count && compare_times(first, &entries[next]) == 0; next++)
            VEC_PUSH(&group, {entries[next].series, &entries[next]});
        sort_group(group.items, group.count);
        varint_put(&columns[COLUMN_GROUPS], (first->from_ns - last_ns) / HISTORY_TICK_NS);
        varint_put(&columns[COLUMN_GROUPS], (first->to_ns - first->from_ns) / HISTORY_TICK_NS);
        varint_put(&columns[COLUMN_GROUPS], group.count);
        last_ns = first->from_ns;
        uint32_t last_series = 0;
        VEC_EACH (placed, &group) {
            const struct history_entry *entry = placed->entry;
            varint_put(&columns[COLUMN_SERIES], entry->series - last_series);
            last_series = entry->series;
            if (entry->from_ns == entry->to_ns)
                put_thread(&columns[COLUMN_THREADS], &threads, entry->tid);
            for (size_t type = 0; type < type_count; type++)
                put_value(&columns[COLUMN_VALUES + 2 * type], entry->values[type],
                          names->series.items[entry->series].units[type]);
        }
    }
    for (size_t column = 0; column < COLUMN_VALUES + 2 * type_count; column++) {
        varint_put_bytes(body, columns[column].data, columns[column].size);
        buffer_free(&columns[column]);
    }
    map_free(&threads);
    VEC_FREE(&group);
}

void entry_reader_start(struct entry_reader *reader, const struct history_names *names,
                        uint32_t kind, const struct buffer *body)
{
    *reader = (struct entry_reader){names, kind, .type_count = names->kinds.items[kind].type_count};
    struct varint_reader all = varint_reader_of(body->data, body->size);
    for (size_t column = 0; column < COLUMN_VALUES + 2 * reader->type_count; column++)
        reader->columns[column] = varint_get_bytes(&all);
    reader->has_failed = all.has_failed;
}

static bool start_group(struct entry_reader *reader)
{
    struct varint_reader *groups = &reader->columns[COLUMN_GROUPS];
    struct history_entry *entry = &reader->entry;
    uint64_t room = (HISTORY_TIME_LIMIT_NS - entry->from_ns) / HISTORY_TICK_NS;
    uint64_t gap = varint_get(groups);
    uint64_t length = varint_get(groups);
    reader->left_in_group = varint_get(groups);
    if (gap >= room || length >= room - gap || reader->left_in_group == 0)
        return false;
    entry->from_ns += (int64_t)gap * HISTORY_TICK_NS;
    entry->to_ns = entry->from_ns + (int64_t)length * HISTORY_TICK_NS;
    entry->series = entry->tid = 0;
    return true;
}

static bool read_thread(struct entry_reader *reader)
{
    uint64_t index = varint_get(&reader->columns[COLUMN_THREADS]);
    if (index == reader->tids.count)
        VEC_PUSH(&reader->tids, (uint32_t)varint_get(&reader->columns[COLUMN_THREADS]));
    if (index >= reader->tids.count)
        return false;
    reader->entry.tid = reader->tids.items[index];
    return true;
}

static bool read_entry(struct entry_reader *reader)
{
    struct history_entry *entry = &reader->entry;
    if (reader->left_in_group == 0 && !start_group(reader))
        return false;
    reader->left_in_group--;
    uint64_t gap = varint_get(&reader->columns[COLUMN_SERIES]);
    if (reader->columns[COLUMN_SERIES].has_failed ||
        gap >= reader->names->series.count - entry->series)
        return false;
    entry->series += gap;
    const struct history_series *series = &reader->names->series.items[entry->series];
    if (series->kind != reader->kind || (entry->from_ns == entry->to_ns && !read_thread(reader)))
        return false;
    for (size_t type = 0; type < reader->type_count; type++) {
        struct varint_reader *columns = &reader->columns[COLUMN_VALUES + 2 * type];
        uint64_t value = (uint64_t)unzigzag(varint_get(&columns[0]));
        if (series->units[type] > 1)
            value = value * series->units[type] + (uint64_t)unzigzag(varint_get(&columns[1]));
        entry->values[type] = (int64_t)value;
    }
    return true;
}

const struct history_entry *entry_reader_next(struct entry_reader *reader)
{
    const struct varint_reader *groups = &reader->columns[COLUMN_GROUPS];
    if (reader->has_failed || (reader->left_in_group == 0 && groups->at == groups->end))
        return NULL;
    reader->has_failed = !read_entry(reader);
    return reader->has_failed ? NULL : &reader->entry;
}

bool entry_reader_end(struct entry_reader *reader)
{
    VEC_FREE(&reader->tids);
    for (size_t column = 0; column < ENTRY_COLUMNS; column++)
        reader->has_failed |= reader->columns[column].has_failed;
    return !reader->has_failed;
}
