/* The memory map that ends a legacy profile. A line is as in /proc/PID/maps, or
 * "START-END: [PERMISSIONS] FILE [(@OFFSET)] [BUILD_ID]", or "NAME=VALUE", which defines $NAME. */
#include "profile/formats/legacy/parser.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#define SPACES " \t"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define DELETED " (deleted)"
#define USUAL_LOAD_ADDRESS 0x400000

enum { MOST_VARIABLES = 32 };

struct variable {
    char *name, *value;
};

struct map_reader {
    struct profile *profile;
    VEC(struct variable) variables;
    struct buffer path;
};

bool memory_map_starts_at(const char *line)
{
    return strstr(line, "MAPPED_LIBRARIES:") || strstr(line, "--- Memory map: ---");
}

static const struct variable *variable_at(const struct map_reader *reader, const char *text)
{
    VEC_EACH (variable, &reader->variables)
        if (*text == '$' && text_starts_with(text + 1, variable->name))
            return variable;
    return NULL;
}

static uint32_t intern_path(struct map_reader *reader, const char *text, size_t length)
{
    reader->path.size = 0;
    for (const char *end = text + length; text < end && reader->path.size < PATH_MAX;) {
        const struct variable *variable = variable_at(reader, text);
        if (variable != NULL)
            buffer_printf(&reader->path, "%.*s", PATH_MAX, variable->value);
        else
            buffer_putc(&reader->path, *text);
        text += 1 + (variable ? strlen(variable->name) : 0);
    }
    return profile_intern(reader->profile, buffer_text(&reader->path));
}

/* "OFFSET MAJOR:MINOR INODE PATH" */
static bool parse_kernel_tail(struct map_reader *reader, const char *at,
                              struct profile_mapping *mapping)
{
    uint64_t offset = 0;
    uint64_t ignored = 0;
    if (!scan_hex(&at, &offset) || !scan_hex(&at, &ignored) || !scan_text(&at, ":") ||
        !scan_hex(&at, &ignored))
        return false;
    at += strspn(at, SPACES);
    at += strspn(at, "0123456789");
    at += strspn(at, SPACES);
    const char *deleted = strstr(at, DELETED);
    mapping->offset = offset;
    mapping->file = intern_path(reader, at, deleted ? (size_t)(deleted - at) : strlen(at));
    return true;
}

static void parse_brief_tail(struct map_reader *reader, const char *at,
                             struct profile_mapping *mapping)
{
    at += strspn(at, SPACES);
    size_t length = strcspn(at, SPACES);
    mapping->file = intern_path(reader, at, length);
    at += length;
    if (scan_text(&at, "(@") && scan_hex(&at, &mapping->offset))
        scan_text(&at, ")");
    at += strspn(at, SPACES);
    if (at[strspn(at, HEX_DIGITS)] == '\0')
        mapping->build_id = profile_intern(reader->profile, at);
}

static bool agree(uint32_t a, uint32_t b)
{
    return a == 0 || b == 0 || a == b;
}

static void add_or_join(struct profile *profile, struct profile_mapping next)
{
    struct profile_mapping *last =
        profile->mappings.count > 0 ? &profile->mappings.items[profile->mappings.count - 1] : NULL;
    if (last == NULL || last->limit != next.start || !agree(last->file, next.file) ||
        !agree(last->build_id, next.build_id) ||
        (last->offset && next.offset &&
         last->offset + (last->limit - last->start) != next.offset)) {
        profile_add_mapping(profile, next);
        return;
    }
    last->limit = next.limit;
    last->file = next.file ? next.file : last->file;
    last->build_id = next.build_id ? next.build_id : last->build_id;
}

static bool read_mapping(struct map_reader *reader, const char *at)
{
    struct profile_mapping mapping = {0};
    if (!scan_hex(&at, &mapping.start) || !(scan_text(&at, "-") || *at == ' ') ||
        !scan_hex(&at, &mapping.limit))
        return false;
    scan_text(&at, ":");
    at += strspn(at, SPACES);
    size_t length = strcspn(at, SPACES);
    if (length > 0 && strspn(at, "-rwxps") == length) {
        if (memchr(at, 'x', length) == NULL)
            return true;
        at += length;
    }
    if (!parse_kernel_tail(reader, at, &mapping))
        parse_brief_tail(reader, at, &mapping);
    add_or_join(reader->profile, mapping);
    return true;
}

static void read_line(struct map_reader *reader, char *line)
{
    /* A map copied from a log has "FILE:LINE] " before each line. */
    size_t bracket = strcspn(line, "[]");
    if (bracket > 0 && line[bracket] == ']' && isdigit((unsigned char)line[bracket - 1]))
        line += bracket + 1;
    char *value = strchr(line, '=');
    if (read_mapping(reader, line) || value == NULL || reader->variables.count == MOST_VARIABLES)
        return;
    *value++ = '\0';
    text_trim_end(line);
    VEC_PUSH(&reader->variables,
             {xstrdup(line + strspn(line, SPACES)), xstrdup(value + strspn(value, SPACES))});
}

/* A program that is not position-independent is described from its first byte, as in pprof. */
static void extend_fixed_program(struct profile *profile)
{
    struct profile_mapping *program = profile->mappings.items;
    if (profile->mappings.count > 0 && program->start - program->offset == USUAL_LOAD_ADDRESS) {
        program->start = USUAL_LOAD_ADDRESS;
        program->offset = 0;
    }
}

static int compare_limits(const void *a, const void *b, void *context)
{
    const struct profile_mapping *mappings = context;
    return COMPARE(mappings[*(const uint32_t *)a].limit, mappings[*(const uint32_t *)b].limit);
}

/* `order` has the mappings' indexes by address. */
static uint32_t find_mapping(struct profile *profile, const uint32_t *order, size_t count,
                             uint64_t address)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (profile->mappings.items[order[middle]].limit <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == count)
        return PROFILE_NO_MAPPING;
    struct profile_mapping *mapping = &profile->mappings.items[order[low]];
    /* Moving code to huge pages takes its first part out of the file's mapping. */
    if (address < mapping->start && address >= mapping->start - mapping->offset) {
        mapping->start -= mapping->offset;
        mapping->offset = 0;
    }
    return address >= mapping->start ? order[low] : PROFILE_NO_MAPPING;
}

/* Addresses outside the map share one mapping of everything, for a BINARY to stand in for. */
static void assign_mappings(struct profile *profile)
{
    size_t count = profile->mappings.count;
    uint32_t *order = xcalloc(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_limits, profile->mappings.items);
    VEC_EACH (location, &profile->locations) {
        if (location->address == 0)
            continue;
        location->mapping = find_mapping(profile, order, count, location->address);
        if (location->mapping != PROFILE_NO_MAPPING)
            continue;
        if (profile->mappings.count == count)
            profile_add_mapping(profile, (struct profile_mapping){.limit = UINT64_MAX});
        location->mapping = count;
    }
    free(order);
}

void memory_map_read(struct legacy_parser *parser, bool has_heading)
{
    struct text_reader *text = parser->reader;
    struct map_reader reader = {.profile = parser->profile};
    while (has_heading && text->line != NULL && !memory_map_starts_at(text->line))
        text_next(text);
    while (text_next(text) != NULL)
        read_line(&reader, text->line);
    read_put_program_first(parser->profile);
    extend_fixed_program(parser->profile);
    assign_mappings(parser->profile);
    VEC_EACH (variable, &reader.variables) {
        free(variable->name);
        free(variable->value);
    }
    VEC_FREE(&reader.variables);
    buffer_free(&reader.path);
}
