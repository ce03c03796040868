#include "symbols/generated/perf_map.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

static bool take_hex(char **text, uint64_t *value)
{
    *text += strspn(*text, " \t");
    if (!isxdigit((unsigned char)**text))
        return false;
    *value = strtoull(*text, text, 16);
    return **text == ' ' || **text == '\t';
}

static bool read_line(struct code_table *table, const char *bytes, size_t size, int64_t end)
{
    char line[2 * CODE_TABLE_MAX_NAME], *rest = line;
    size = MIN(size, sizeof line - 1);
    memcpy(line, bytes, size);
    line[size] = '\0';
    uint64_t start, length;
    if (!take_hex(&rest, &start) || !take_hex(&rest, &length))
        return size == 0;
    code_table_add(table, start, length, end,
                   (struct symbol_frame){.name = rest + strspn(rest, " \t")});
    return true;
}

size_t perf_map_read(struct perf_map *map, struct code_table *table, const char *bytes, size_t size,
                     int64_t position)
{
    size_t done = 0;
    for (const char *end; (end = memchr(bytes + done, '\n', size - done)) != NULL;) {
        size_t next = (size_t)(end + 1 - bytes);
        map->bad_lines += map->is_in_long_line || !read_line(table, bytes + done, next - 1 - done,
                                                             position + (int64_t)next);
        map->is_in_long_line = false;
        done = next;
    }
    map->is_in_long_line |= size - done > PERF_MAP_LONGEST_LINE;
    return map->is_in_long_line ? size : done;
}
