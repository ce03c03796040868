#include "history/file/names.h"

#include <string.h>

/* A letter for each field, and for those that then repeat: the table that it refers to, by its
 * place in TABLE_LETTERS, or '#' for a number. */
#define TABLE_LETTERS "tmfosakr#"

static const struct {
    const char *fixed, *repeated;
} layouts[NAMES_TABLES] = {
    [NAMES_MAPPING] = {"###tt##t", ""}, [NAMES_FUNCTION] = {"ttt#", ""},
    [NAMES_LOCATION] = {"m#t", "f##"},  [NAMES_STACK] = {"so", ""},
    [NAMES_LABELS] = {"", "tt#t"},      [NAMES_KIND] = {"t", "t#"},
    [NAMES_SERIES] = {"ksa", "#"},
};

/* A record's place in its table, its slot and its padding. */
enum { RECORD_OVERHEAD = 32 };

enum name_table names_field_table(enum name_table table, size_t field)
{
    size_t fixed = strlen(layouts[table].fixed);
    const char *repeated = layouts[table].repeated;
    int letter =
        field < fixed ? layouts[table].fixed[field] : repeated[(field - fixed) % strlen(repeated)];
    return (enum name_table)strcspn(TABLE_LETTERS, (char[]){(char)letter, '\0'});
}

void names_init(struct history_names *names)
{
    *names = (struct history_names){0};
    for (int table = 0; table < NAMES_TABLES; table++)
        intern_add(&names->tables[table], "", 0);
    VEC_PUSH(&names->depths, 0);
    VEC_PUSH(&names->kinds, {.name = ""});
    VEC_PUSH(&names->series, {0});
}

void names_free(struct history_names *names)
{
    for (int table = 0; table < NAMES_TABLES; table++)
        intern_free(&names->tables[table]);
    VEC_FREE(&names->depths);
    VEC_FREE(&names->kinds);
    VEC_FREE(&names->series);
}

const char *names_text(const struct history_names *names, uint64_t text)
{
    return intern_data(&names->tables[NAMES_TEXT], text);
}

static void index_kind(struct history_names *names, const uint64_t *fields, size_t count)
{
    struct history_kind kind = {.name = names_text(names, fields[KIND_FIELD_NAME])};
    for (size_t at = KIND_FIELDS; at < count; at += TYPE_FIELDS) {
        kind.types[kind.type_count] = names_text(names, fields[at + TYPE_NAME]);
        kind.is_level[kind.type_count++] = fields[at + TYPE_IS_LEVEL] != 0;
    }
    VEC_PUSH(&names->kinds, kind);
}

static void index_record(struct history_names *names, enum name_table table, const uint64_t *fields,
                         size_t count)
{
    if (table == NAMES_STACK) {
        VEC_PUSH(&names->depths, names->depths.items[fields[STACK_CALLERS]] + 1);
    } else if (table == NAMES_KIND) {
        index_kind(names, fields, count);
    } else if (table == NAMES_SERIES) {
        struct history_series series = {
            fields[SERIES_KIND], fields[SERIES_STACK], fields[SERIES_LABELS], {0}};
        for (size_t at = SERIES_FIELDS; at < count; at++)
            series.units[at - SERIES_FIELDS] = fields[at];
        VEC_PUSH(&names->series, series);
    }
}

/* Returns whether the record is new. */
static bool store(struct history_names *names, enum name_table table, const void *data, size_t size,
                  uint32_t *id)
{
    size_t count = intern_count(&names->tables[table]);
    *id = intern_add(&names->tables[table], data, size);
    names->record_bytes += *id == count ? size + 1 : 0;
    return *id == count;
}

uint32_t names_add_text(struct history_names *names, const char *text)
{
    uint32_t id;
    store(names, NAMES_TEXT, text, strlen(text), &id);
    return id;
}

static size_t encode_fields(const uint64_t *fields, size_t count, char *bytes)
{
    char *end = bytes;
    for (size_t i = 0; i < count; i++)
        end = varint_write(end, fields[i]);
    return end - bytes;
}

uint32_t names_add(struct history_names *names, enum name_table table, const uint64_t *fields,
                   size_t count)
{
    char bytes[NAMES_MAX_FIELDS * VARINT_MAX_SIZE];
    uint32_t id = 0;
    if (count > 0 && store(names, table, bytes, encode_fields(fields, count, bytes), &id))
        index_record(names, table, fields, count);
    return id;
}

uint32_t names_add_kind(struct history_names *names, const struct history_kind *kind)
{
    uint64_t fields[KIND_FIELDS + HISTORY_MAX_TYPES * TYPE_FIELDS] = {
        names_add_text(names, kind->name)};
    size_t count = KIND_FIELDS;
    for (size_t type = 0; type < kind->type_count; type++) {
        fields[count++] = names_add_text(names, kind->types[type]);
        fields[count++] = kind->is_level[type];
    }
    return names_add(names, NAMES_KIND, fields, count);
}

uint32_t names_find(const struct history_names *names, enum name_table table,
                    const uint64_t *fields, size_t count)
{
    char bytes[(SERIES_FIELDS + HISTORY_MAX_TYPES) * VARINT_MAX_SIZE] = "";
    uint32_t id = intern_find(&names->tables[table], bytes, encode_fields(fields, count, bytes));
    return id != INTERN_NONE ? id : 0;
}

uint32_t names_find_kind(const struct history_names *names, const char *name)
{
    for (size_t kind = 1; kind < names->kinds.count; kind++)
        if (strcmp(names->kinds.items[kind].name, name) == 0)
            return kind;
    return 0;
}

static struct varint_reader reader_of(const struct history_names *names, enum name_table table,
                                      uint64_t id)
{
    return varint_reader_of(intern_data(&names->tables[table], id),
                            intern_size(&names->tables[table], id));
}

static bool decode_fields(struct varint_reader bytes, struct name_record *record)
{
    for (record->count = 0; bytes.at < bytes.end && record->count < NAMES_MAX_FIELDS;)
        record->fields[record->count++] = varint_get(&bytes);
    return bytes.at == bytes.end && !bytes.has_failed;
}

void names_get(const struct history_names *names, enum name_table table, uint64_t id,
               struct name_record *record)
{
    decode_fields(reader_of(names, table, id), record);
}

uint32_t names_pop(const struct history_names *names, uint32_t stack, uint32_t *location)
{
    struct varint_reader bytes = reader_of(names, NAMES_STACK, stack);
    uint32_t callers = varint_get(&bytes);
    *location = varint_get(&bytes);
    return callers;
}

size_t names_bytes(const struct history_names *names)
{
    size_t bytes = names->record_bytes + names->series.count * sizeof *names->series.items;
    for (int table = 0; table < NAMES_TABLES; table++)
        bytes += intern_count(&names->tables[table]) * RECORD_OVERHEAD;
    return bytes;
}

void names_encode(const struct history_names *names, size_t written[NAMES_TABLES],
                  struct buffer *body)
{
    for (int table = 0; table < NAMES_TABLES; table++) {
        const struct intern *records = &names->tables[table];
        size_t first = written[table] > 0 ? written[table] : 1;
        written[table] = intern_count(records);
        if (first == written[table])
            continue;
        varint_put(body, table);
        varint_put(body, written[table] - first);
        for (size_t id = first; id < written[table]; id++)
            varint_put_bytes(body, intern_data(records, id), intern_size(records, id));
    }
}

static bool fits_layout(const struct history_names *names, enum name_table table,
                        const enum name_table *targets, const struct name_record *record)
{
    size_t fixed = strlen(layouts[table].fixed);
    size_t repeated = strlen(layouts[table].repeated);
    if (record->count < fixed ||
        (repeated > 0 ? (record->count - fixed) % repeated != 0 : record->count > fixed))
        return false;
    for (size_t i = 0; i < record->count; i++) {
        enum name_table target = targets[i < fixed + repeated ? i : fixed + (i - fixed) % repeated];
        if (target != NAMES_TABLES && record->fields[i] >= intern_count(&names->tables[target]))
            return false;
    }
    return true;
}

static bool is_sound(const struct history_names *names, enum name_table table,
                     const struct name_record *record)
{
    const uint64_t *fields = record->fields;
    switch (table) {
    case NAMES_LOCATION:
        for (size_t at = LOCATION_FIELDS; at < record->count; at += LINE_FIELDS)
            if (fields[at + LINE_FUNCTION] == 0)
                return false;
        return true;
    case NAMES_STACK:
        return fields[STACK_LOCATION] != 0 &&
               names->depths.items[fields[STACK_CALLERS]] < NAMES_MAX_DEPTH;
    case NAMES_KIND:
        return names->kinds.count < NAMES_MAX_KINDS &&
               record->count <= KIND_FIELDS + HISTORY_MAX_TYPES * TYPE_FIELDS;
    case NAMES_SERIES:
        return fields[SERIES_KIND] != 0 &&
               record->count == SERIES_FIELDS + names->kinds.items[fields[SERIES_KIND]].type_count;
    default:
        return true;
    }
}

static bool decode_table(struct history_names *names, enum name_table table, uint64_t count,
                         struct varint_reader *body)
{
    enum name_table targets[MAPPING_FIELDS] = {0};
    for (size_t i = 0;
         table != NAMES_TEXT && i < strlen(layouts[table].fixed) + strlen(layouts[table].repeated);
         i++)
        targets[i] = names_field_table(table, i);
    struct name_record record;
    for (; count > 0; count--) {
        struct varint_reader bytes = varint_get_bytes(body);
        size_t size = bytes.end - bytes.at;
        uint32_t id;
        record.count = 0;
        bool is_valid = table == NAMES_TEXT ? memchr(bytes.at, '\0', size) == NULL
                                            : decode_fields(bytes, &record) &&
                                                  fits_layout(names, table, targets, &record) &&
                                                  is_sound(names, table, &record);
        if (!is_valid || !store(names, table, bytes.at, size, &id))
            return false;
        index_record(names, table, record.fields, record.count);
    }
    return true;
}

bool names_decode(struct history_names *names, struct varint_reader body)
{
    while (body.at < body.end) {
        uint64_t table = varint_get(&body);
        uint64_t count = varint_get(&body);
        if (table >= NAMES_TABLES || !decode_table(names, table, count, &body))
            return false;
    }
    return !body.has_failed;
}
