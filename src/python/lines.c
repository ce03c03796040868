/* Signal-safe. */
#include "python/lines.h"

#include "unwind/generated/reader.h"

enum { CHUNK_SIZE = 256, NO_LINE = -128, LEAST_RECALLED = 16 };

/* The kinds of entry from 3.11. Those below the first stay on the line. */
enum { FIRST_STEP_KIND = 10, NO_COLUMNS_KIND = 13, LONG_KIND = 14 };

struct line_search {
    int64_t left; /* Bytes of code from the end of the entries so far to the instruction. */
    int64_t line;
    bool is_in_step; /* From 3.11: in the varint of a line's step, which the next two hold. */
    uint32_t step, shift;
};

/* Each takes the next part of a table, and returns true once it has the line. */

static bool search_3_9(struct line_search *search, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i + 1 < size; i += 2) {
        if ((search->left -= bytes[i]) < 0)
            return true;
        search->line += (int8_t)bytes[i + 1];
    }
    return false;
}

static bool search_3_10(struct line_search *search, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i + 1 < size; i += 2) {
        search->line += (int8_t)bytes[i + 1] != NO_LINE ? (int8_t)bytes[i + 1] : 0;
        if ((search->left -= bytes[i]) < 0)
            return true;
    }
    return false;
}

/* Only an entry's first byte has its top bit set. */
static bool search_3_11(struct line_search *search, const uint8_t *bytes, size_t size)
{
    struct line_search now = *search;
    size_t i = 0;
    for (; i < size; i++) {
        uint32_t byte = bytes[i], kind = byte >> 3 & 15;
        if (byte & 0x80) {
            if (now.left < 0)
                break;
            now.left -= 2 * (int64_t)((byte & 7) + 1);
            now.line +=
                kind >= FIRST_STEP_KIND && kind < NO_COLUMNS_KIND ? kind - FIRST_STEP_KIND : 0;
            now.is_in_step = kind == NO_COLUMNS_KIND || kind == LONG_KIND;
            now.step = now.shift = 0;
        } else if (now.is_in_step) {
            now.step |= (byte & 0x3f) << now.shift % 32;
            now.shift += 6;
            now.is_in_step = byte & 0x40;
            if (!now.is_in_step)
                now.line += now.step & 1 ? -(int64_t)(now.step >> 1) : now.step >> 1;
        }
    }
    *search = now;
    return i < size;
}

bool python_find_line(const struct python_reader *reader, unsigned minor, struct span table,
                      int64_t offset, int64_t *line)
{
    struct line_search search = {offset, .line = *line};
    bool is_found = offset < 0;
    for (uintptr_t at = table.start; at < table.end && !is_found; at += CHUNK_SIZE) {
        uint8_t bytes[CHUNK_SIZE];
        size_t size = table.end - at < CHUNK_SIZE ? table.end - at : CHUNK_SIZE;
        if (!python_read(reader, at, bytes, size))
            return false;
        is_found = minor >= 11   ? search_3_11(&search, bytes, size)
                   : minor == 10 ? search_3_10(&search, bytes, size)
                                 : search_3_9(&search, bytes, size);
    }
    *line = search.line;
    return true;
}

bool python_recall_line(struct generated_memo *memos, const struct python_reader *reader,
                        unsigned minor, struct span table, int64_t offset, int64_t *line)
{
    const uint8_t *bytes = (const uint8_t *)table.start;
    size_t size = table.end - table.start;
    if (size < LEAST_RECALLED || offset < LEAST_RECALLED)
        return python_find_line(reader, minor, table, offset, line);
    /* Two chains, so that the multiplications overlap. */
    uint64_t even = reader_mix(size << 8 | minor, (uint64_t)offset << 32 ^ (uint64_t)*line),
             odd = 0;
    for (size_t done = 0; done < size; done += 16) {
        size_t at = done + 16 <= size ? done : size - 16;
        even = reader_mix(even, python_word_at(bytes, at));
        odd = reader_mix(odd, python_word_at(bytes, at + 8));
    }
    uint64_t key = reader_mix(reader_mix(0, even), odd), known = memo_find(memos, key);
    if (known != 0)
        *line = (int64_t)known;
    else if (python_find_line(reader, minor, table, offset, line))
        memo_set(memos, key, (uint64_t)*line);
    else
        return false;
    return true;
}
