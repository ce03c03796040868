/* The names, files and lines of JavaScript's functions, from V8's heap. Signal-safe. */
#include <string.h>

#include "unwind/generated/v8.h"

/* What V8 does not export. Whatever is found by these is checked for its type. */
enum {
    WORD = sizeof(uint64_t),
    MOST_LISTED_LOCALS = 74, /* A scope with more has one table in place of their names. */
    DEBUG_INFO_SCRIPT = 24,
    UNCACHED_STRING = 0x10, /* An external one that does not say where its text is. */
};

enum { DEEPEST_STRING = 64, LINE_BLOCK = 8192, LONGEST_SOURCE = 64 << 20, SCAN_SIZE = 1024 };

static bool is_number(uint64_t word)
{
    return (uint32_t)word == 0;
}

static int32_t number_of(uint64_t word)
{
    return (int32_t)(word >> 32);
}

/* While V8 moves an object, the old copy has the address of the new in place of its map. */
static uint64_t map_of(struct generated_walk *walk, uint64_t object)
{
    uint64_t map = v8_field(walk, object, 0);
    return map != 0 && map % WORD == 0 ? reader_word(walk, map) : map;
}

/* -1 if it is no object. The maps of strings never move, so their types are remembered. */
static int32_t type_of(struct generated_walk *walk, uint64_t object)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    uint64_t map = map_of(walk, object), key = reader_mix(0, map);
    uint64_t known = memo_find(walk->runtimes->lasting, key);
    uint16_t type;
    if (known != 0)
        return (int32_t)known - 1;
    if (!v8_is_pointer(map) ||
        !reader_bytes(walk, map - 1 + (uint64_t)v8->map_type, &type, sizeof type))
        return -1;
    if (type < v8->first_other_type)
        memo_set(walk->runtimes->lasting, key, type + 1U);
    return type;
}

/* 0 if it is no string. */
static uint32_t length_of(struct generated_walk *walk, uint64_t string)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    int32_t type = type_of(walk, string);
    return type >= 0 && type < v8->first_other_type
               ? reader_number(walk, string - 1 + (uint64_t)v8->string_length, sizeof(uint32_t))
               : 0;
}

/* Characters that lie together. */
struct v8_run {
    uintptr_t start;
    uint32_t count, width;
};

/* The run that starts at an index of a string, which may be made of others. Empty if it fails. */
static struct v8_run find_run(struct generated_walk *walk, uint64_t string, uint32_t index)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    uint32_t count = UINT32_MAX;
    for (int left = DEEPEST_STRING; left > 0; left--) {
        uint32_t length = length_of(walk, string);
        if (index >= length)
            break;
        count = length - index < count ? length - index : count;
        int32_t type = type_of(walk, string), form = type & v8->string_form_mask;
        uint32_t width = type & v8->one_byte ? 1 : 2;
        uintptr_t contents = string - 1 + (uint64_t)v8->string_contents;
        if (form == v8->plain_form)
            return (struct v8_run){contents + (uint64_t)index * width, count, width};
        uint64_t second = reader_word(walk, contents + WORD);
        if (form == v8->external_form)
            return (struct v8_run){second + (uint64_t)index * width,
                                   type & UNCACHED_STRING ? 0 : count, width};
        string = reader_word(walk, contents);
        if (form == v8->sliced_form) {
            index += (uint32_t)number_of(second);
        } else if (form == v8->joined_form && index >= (length = length_of(walk, string))) {
            index -= length;
            string = second;
        }
    }
    return (struct v8_run){0};
}

static void add_character(struct generated_text *text, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    char bytes[4] = {(char)(leads[more] | code >> 6 * more)};
    for (size_t i = 1; i <= more; i++)
        bytes[i] = (char)(0x80 | (code >> 6 * (more - i) & 0x3f));
    generated_text_add(text, bytes, more + 1);
}

static void add_string(struct generated_text *text, struct generated_walk *walk, uint64_t string)
{
    struct v8_run run = {0};
    for (uint32_t index = 0, high = 0; index < GENERATED_MAX_TEXT; index++) {
        if (run.count == 0 && (run = find_run(walk, string, index)).count == 0)
            return;
        uint32_t code = (uint32_t)reader_number(walk, run.start, run.width);
        run.start += run.width;
        run.count--;
        /* UTF-16 has two halves for a character past its range. */
        if (code >> 10 == 0x36)
            high = code & 0x3ff;
        else if (code >> 10 == 0x37)
            add_character(text, 0x10000 + (high << 10 | (code & 0x3ff)));
        else
            add_character(text, code < ' ' ? ' ' : code);
    }
}

/* The line breaks among some characters, or -1. */
static __attribute__((noinline)) int64_t count_breaks(struct generated_walk *walk, uint64_t source,
                                                      uint32_t from, uint32_t to)
{
    uint8_t bytes[SCAN_SIZE];
    int64_t breaks = 0;
    for (struct v8_run run = {0}; from < to;) {
        if (run.count == 0 && (run = find_run(walk, source, from)).count == 0)
            return -1;
        uint32_t count = to - from < run.count ? to - from : run.count;
        count = count < SCAN_SIZE / run.width ? count : SCAN_SIZE / run.width;
        size_t size = (size_t)count * run.width;
        if (!walk->host->copy(walk, run.start, bytes, size))
            return -1;
        for (const uint8_t *at = bytes; (at = memchr(at, '\n', (size_t)(bytes + size - at))); at++)
            breaks += run.width == 1 || ((at - bytes) % 2 == 0 && at[1] == 0);
        run.start += size;
        run.count -= count;
        from += count;
    }
    return breaks;
}

/* V8 counts lines only when it is asked to. The line at the start of each block is remembered, so a
 * large file is read once. */
static int32_t find_line(struct generated_walk *walk, uint64_t script, uint32_t position)
{
    const struct v8_layout *v8 = &walk->runtimes->v8;
    struct generated_memo *memos = walk->runtimes->lasting;
    uint64_t source = v8_field(walk, script, v8->script_source);
    uint64_t offset = v8_field(walk, script, (int64_t)v8->script_name + WORD);
    if (position > LONGEST_SOURCE || position >= length_of(walk, source) || !is_number(offset))
        return 0;
    uint64_t key = reader_mix(reader_mix(0, script), walk->v8_script_id);
    uint32_t block = position / LINE_BLOCK;
    int64_t line = 0;
    while (block > 0 && (line = (int64_t)memo_find(memos, key + block)) == 0)
        block--;
    for (line = block == 0 ? 1 : line;; memo_set(memos, key + ++block, (uint64_t)line)) {
        uint32_t end = (block + 1) * LINE_BLOCK;
        int64_t breaks =
            count_breaks(walk, source, block * LINE_BLOCK, end < position ? end : position);
        if (breaks < 0)
            return 0;
        line += breaks;
        if (end >= position)
            return (int32_t)(line + number_of(offset) > 0 ? line + number_of(offset) : 0);
    }
}

/* Adds the name that a function has or that V8 has inferred, and returns its position in the
 * source. Both follow the scope's variables; later versions have the position before those. */
static uint32_t read_scope(struct generated_walk *walk, uint64_t scope, struct generated_text *name)
{
    int64_t at = ((int64_t)walk->runtimes->v8.scope_locals + 1) * WORD;
    int64_t locals = number_of(v8_field(walk, scope, at));
    uint64_t start = v8_field(walk, scope, at + WORD), end = v8_field(walk, scope, at + 2L * WORD);
    bool has_position = is_number(start) && is_number(end) && number_of(end) > number_of(start);
    at += (1 + 2 * has_position + (locals <= MOST_LISTED_LOCALS ? locals : 1) + locals) * WORD;
    uint64_t inferred = v8_field(walk, scope, at + 2L * WORD);
    if (!has_position)
        start = is_number(inferred) ? inferred : v8_field(walk, scope, at + 3L * WORD);
    add_string(name, walk, v8_field(walk, scope, at));
    if (name->length == 0)
        add_string(name, walk, inferred);
    return is_number(start) ? (uint32_t)number_of(start) : UINT32_MAX;
}

/* "(anonymous app.js:12)", or all of them would be one function in a report. */
static void name_by_place(struct generated_function *function)
{
    static const char start[] = "(anonymous";
    struct generated_text *name = &function->name;
    const char *slash = strrchr(function->file.bytes, '/');
    const char *file = slash != NULL ? slash + 1 : function->file.bytes;
    char digits[12], *end = digits + sizeof digits, *first = end;
    for (int32_t line = function->start_line; line > 0; line /= 10)
        *--first = (char)('0' + line % 10);
    if (first != end)
        *--first = ':';
    generated_text_add(name, start, sizeof start - 1);
    if (*file != '\0') {
        generated_text_add(name, " ", 1);
        generated_text_add(name, file, strlen(file));
        generated_text_add(name, first, (size_t)(end - first));
    }
    generated_text_add(name, ")", 1);
}

static __attribute__((noinline)) bool define(struct generated_walk *walk, uint64_t id,
                                             uint64_t scope, uint64_t script)
{
    static const char scheme[] = "file://";
    const struct v8_layout *v8 = &walk->runtimes->v8;
    struct generated_function function = {0};
    struct generated_text *file = &function.file;
    uint32_t position = UINT32_MAX;
    if (type_of(walk, scope) == v8->scope_type)
        position = read_scope(walk, scope, &function.name);
    else if (!is_number(scope) && type_of(walk, scope) < 0)
        return false;
    else
        add_string(&function.name, walk, scope);
    if (type_of(walk, script) != v8->script_type)
        script = v8_field(walk, script, DEBUG_INFO_SCRIPT);
    if (type_of(walk, script) == v8->script_type) {
        add_string(file, walk, v8_field(walk, script, v8->script_name));
        function.start_line = find_line(walk, script, position);
    }
    if (strncmp(file->bytes, scheme, sizeof scheme - 1) == 0) {
        size_t length = file->length - (sizeof scheme - 1);
        file->length = 0;
        generated_text_add(file, file->bytes + sizeof scheme - 1, length);
    }
    if (function.name.length == 0)
        name_by_place(&function);
    walk->host->define_function(walk, id, &function);
    return true;
}

uint64_t v8_name_function(struct generated_walk *walk, uint64_t function)
{
    struct v8_layout *v8 = &walk->runtimes->v8;
    uint64_t shared = v8_field(walk, function, v8->function_shared);
    uint64_t map = map_of(walk, shared);
    uint64_t scope = v8_field(walk, shared, v8->shared_scope);
    uint64_t script = v8_field(walk, shared, v8->shared_script);
    if (map == 0 || map != v8->shared_map) {
        if (type_of(walk, shared) != v8->shared_type)
            return 0;
        v8->shared_map = map;
    }
    /* A script's number follows its line ends, and is never used again, as addresses are. */
    if (script != walk->v8_script) {
        walk->v8_script = script;
        walk->v8_script_id = v8_field(walk, script, (int64_t)v8->script_line_ends + WORD);
    }
    uint64_t id =
        reader_id(reader_mix(reader_mix(reader_mix(0, shared), scope), walk->v8_script_id));
    return walk->host->knows(walk, id) || define(walk, id, scope, script) ? id : 0;
}
