/* Reads a Go function's entry, and the tables that it refers to. */
#include "symbols/go/go_tables.h"

#include <string.h>
#include <sys/param.h>

enum {
    INLINE_TABLE = 2,  /* Among a function's tables of values. */
    INLINED_CALLS = 3, /* Among its data. */
    LONGEST_TEXT = 64 << 10,
    MOST_RUNS = 1 << 20, /* In one table of one function. */
};

static uint32_t number_at(struct byte_reader bytes, uint64_t index)
{
    bytes = go_bytes_from(bytes, index * sizeof(uint32_t));
    uint32_t value = (uint32_t)bytes_number(&bytes, sizeof value);
    return bytes.failed ? UINT32_MAX : value;
}

static struct go_text text_at(struct byte_reader bytes, uint32_t offset)
{
    bytes = go_bytes_from(bytes, offset);
    const uint8_t *end = memchr(bytes.at, '\0', MIN(bytes.end - bytes.at, LONGEST_TEXT));
    return end ? (struct go_text){(const char *)bytes.at, (size_t)(end - bytes.at)}
               : (struct go_text){"", 0};
}

/* `functions` begins with pairs of a start and an entry's place, and then the last one's end. */
static uint64_t start_of(const struct go_tables *tables, uint64_t index)
{
    return tables->text + number_at(tables->functions, 2 * index);
}

bool go_function_at(const struct go_tables *tables, uint64_t index, struct go_function *function)
{
    struct byte_reader entry =
        go_bytes_from(tables->functions, number_at(tables->functions, 2 * index + 1));
    *function = (struct go_function){.end = start_of(tables, index + 1)};
    function->start = tables->text + bytes_number(&entry, 4);
    function->name = (uint32_t)bytes_number(&entry, 4);
    bytes_take(&entry, 8); /* The size of its arguments, and where deferred calls run. */
    function->sp_table = (uint32_t)bytes_number(&entry, 4);
    function->file_table = (uint32_t)bytes_number(&entry, 4);
    function->line_table = (uint32_t)bytes_number(&entry, 4);
    uint64_t table_count = bytes_number(&entry, 4);
    function->unit = (uint32_t)bytes_number(&entry, 4);
    if (tables->has_start_lines)
        function->start_line = (int32_t)bytes_number(&entry, 4);
    bytes_take(&entry, 1); /* Its kind, whose numbers change with each release. */
    function->flags = (uint32_t)bytes_number(&entry, 1);
    bytes_take(&entry, 1);
    uint64_t data_count = bytes_number(&entry, 1);
    if (table_count > INLINE_TABLE && data_count > INLINED_CALLS) {
        function->inlined_calls = number_at(entry, table_count + INLINED_CALLS);
        if (function->inlined_calls != UINT32_MAX)
            function->inline_table = number_at(entry, INLINE_TABLE);
    }
    return !entry.failed && function->start == start_of(tables, index) &&
           function->start < function->end;
}

bool go_function_find(const struct go_tables *tables, uint64_t address,
                      struct go_function *function)
{
    uint64_t low = 0, high = tables->function_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (start_of(tables, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    /* C code that Go's own linker has placed has a name, but no tables. */
    return low > 0 && go_function_at(tables, low - 1, function) && address < function->end &&
           (function->sp_table == 0 ||
            go_run_find(tables, function, function->sp_table, address, &(struct go_run){0}));
}

bool go_run_find(const struct go_tables *tables, const struct go_function *function, uint32_t table,
                 uint64_t address, struct go_run *run)
{
    struct byte_reader bytes = go_bytes_from(tables->values, table);
    *run = (struct go_run){.end = function->start, .value = -1};
    for (int i = 0; table != 0 && i < MOST_RUNS; i++) {
        uint32_t change = (uint32_t)bytes_leb(&bytes, false);
        uint64_t length = (uint32_t)bytes_leb(&bytes, false);
        if (bytes.failed || (change == 0 && i > 0))
            return false;
        run->value = (int32_t)((uint32_t)run->value + ((change >> 1) ^ -(change & 1)));
        run->start = run->end;
        run->end += length * tables->instruction_size;
        if (address < run->end)
            return address >= run->start;
    }
    return false;
}

/* -1 if there is none. */
static int32_t value_at(const struct go_tables *tables, const struct go_function *function,
                        uint32_t table, uint64_t address)
{
    struct go_run run;
    return go_run_find(tables, function, table, address, &run) ? run.value : -1;
}

struct go_text go_function_name(const struct go_tables *tables, const struct go_function *function)
{
    return text_at(tables->names, function->name);
}

struct go_inlined_call {
    struct go_text name;
    int32_t start_line;
    uint64_t site; /* An address that has the position of the call. */
};

static bool read_inlined_call(const struct go_tables *tables, const struct go_function *function,
                              int32_t index, struct go_inlined_call *call)
{
    uint64_t size = tables->has_start_lines ? 16 : 20;
    struct byte_reader entry =
        go_bytes_from(tables->function_data, function->inlined_calls + (uint64_t)index * size);
    bytes_take(&entry, tables->has_start_lines ? 4 : 12);
    uint32_t name = (uint32_t)bytes_number(&entry, 4);
    call->name = text_at(tables->names, name);
    call->site = function->start + bytes_number(&entry, 4);
    call->start_line = tables->has_start_lines ? (int32_t)bytes_number(&entry, 4) : 0;
    return !entry.failed && call->name.size > 0 && call->site < function->end &&
           (name == 0 || call->name.data[-1] == '\0');
}

bool go_has_inlined_call(const struct go_tables *tables, const struct go_function *function)
{
    struct go_inlined_call call;
    /* Zeros would pass for the first name, called at the function's start. */
    return read_inlined_call(tables, function, 0, &call) &&
           call.name.data != (const char *)tables->names.at;
}

static void set_position(const struct go_tables *tables, const struct go_function *function,
                         uint64_t address, struct go_frame *frame)
{
    int32_t file = value_at(tables, function, function->file_table, address);
    int32_t line = value_at(tables, function, function->line_table, address);
    uint64_t index = (uint64_t)function->unit + (uint32_t)file;
    frame->file = text_at(tables->files, file < 0 ? UINT32_MAX : number_at(tables->units, index));
    frame->line = MAX(line, 0);
}

size_t go_lookup(const struct go_tables *tables, uint64_t address,
                 struct go_frame frames[GO_DEEPEST_INLINING])
{
    struct go_function function;
    if (!go_function_find(tables, address, &function))
        return 0;
    size_t count = 0;
    int32_t index = value_at(tables, &function, function.inline_table, address);
    struct go_inlined_call call;
    while (index >= 0 && count < GO_DEEPEST_INLINING - 1 &&
           read_inlined_call(tables, &function, index, &call)) {
        frames[count] = (struct go_frame){.name = call.name, .start_line = call.start_line};
        set_position(tables, &function, address, &frames[count++]);
        address = call.site;
        int32_t outer = value_at(tables, &function, function.inline_table, address);
        if (outer >= index)
            break;
        index = outer;
    }
    frames[count] = (struct go_frame){.name = go_function_name(tables, &function),
                                      .file = {"", 0},
                                      .start_line = function.start_line};
    /* If the chain broke off, the position is some other function's. */
    if (index < 0)
        set_position(tables, &function, address, &frames[count]);
    return frames[count].name.size > 0 ? count + 1 : 0;
}
