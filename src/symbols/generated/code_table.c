#include "symbols/generated/code_table.h"

#include <string.h>

#include "symbols/generated/tier_marks.h"

/* The last bounds a look-up among countless entries for other addresses in one bucket. */
enum { SMALLEST_ORDER = 8, LARGEST_ORDER = 32, MOST_STEPS = 100000 };

/* An entry is no larger than its bucket, so it starts in an address's own or in the one before. */
static uint64_t bucket_key(int order, uint64_t index)
{
    return index << 6 | (uint64_t)order;
}

static size_t bytes_held(const struct code_table *table)
{
    return table->entries.count * sizeof *table->entries.items + intern_bytes(&table->texts) +
           table->buckets.capacity * sizeof *table->buckets.slots;
}

static void copy_printable(char out[static CODE_TABLE_MAX_NAME], const char *text)
{
    size_t length = text != NULL ? strnlen(text, CODE_TABLE_MAX_NAME - 1) : 0;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)((unsigned char)text[i] < ' ' ? ' ' : text[i]);
    while (length > 0 && out[length - 1] == ' ')
        length--;
    out[length] = '\0';
}

void code_table_add(struct code_table *table, uint64_t start, uint64_t size, int64_t when,
                    struct symbol_frame function)
{
    char name[CODE_TABLE_MAX_NAME], file[CODE_TABLE_MAX_NAME];
    copy_printable(name, function.name);
    copy_printable(file, function.file);
    table->is_full |= bytes_held(table) > CODE_TABLE_MAX_BYTES;
    if (size == 0 || size > UINT32_MAX || name[0] == '\0' || table->is_full)
        return;
    struct symbol_frame plain = tier_marks_remove(name);
    if (plain.file == NULL)
        plain = (struct symbol_frame){plain.name, .file = file, .line = function.line};
    int order = SMALLEST_ORDER;
    while (size > UINT64_C(1) << order)
        order++;
    struct map_entry *bucket = map_insert(&table->buckets, bucket_key(order, start >> order));
    VEC_PUSH(&table->entries,
             {start, when, size, intern_add_text(&table->texts, plain.name),
              intern_add_text(&table->texts, plain.file), plain.line, bucket->value});
    bucket->value = table->entries.count;
    table->orders |= UINT64_C(1) << order;
}

static const struct code_entry *find_in_bucket(const struct code_table *table, uint64_t key,
                                               uint64_t address, int64_t when, bool is_later)
{
    const struct code_entry *first_later = NULL;
    uint32_t next = map_value(&table->buckets, key);
    for (int left = MOST_STEPS; next != 0 && left > 0; left--) {
        const struct code_entry *entry = &table->entries.items[next - 1];
        next = entry->older;
        if (address - entry->start >= entry->size)
            continue;
        if (entry->when <= when)
            return is_later ? first_later : entry;
        first_later = entry;
    }
    return is_later && next == 0 ? first_later : NULL;
}

const struct code_entry *code_table_find(const struct code_table *table, uint64_t address,
                                         int64_t when, bool is_later)
{
    if (table->is_full && when > table->entries.items[table->entries.count - 1].when)
        return NULL;
    const struct code_entry *best = NULL;
    for (int order = SMALLEST_ORDER; order <= LARGEST_ORDER; order++) {
        for (uint64_t back = 0; back < 2 && table->orders >> order & 1; back++) {
            const struct code_entry *entry = find_in_bucket(
                table, bucket_key(order, (address >> order) - back), address, when, is_later);
            if (entry != NULL && (best == NULL || (entry < best) == is_later))
                best = entry;
        }
    }
    return best;
}

struct symbol_frame code_table_function(const struct code_table *table,
                                        const struct code_entry *entry)
{
    return (struct symbol_frame){.name = intern_data(&table->texts, entry->name),
                                 .file = intern_data(&table->texts, entry->file),
                                 .line = entry->line,
                                 .start_line = entry->line};
}

void code_table_free(struct code_table *table)
{
    VEC_FREE(&table->entries);
    intern_free(&table->texts);
    map_free(&table->buckets);
    *table = (struct code_table){0};
}
