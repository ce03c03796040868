#include "profile/formats/utf16.h"

#include <stdbool.h>
#include <stdint.h>

enum { UNIT_SIZE = 2, PAIR_SIZE = 4, FIRST_OF_PAIR = 0xd800, SECOND_OF_PAIR = 0xdc00 };

static uint32_t unit_at(const uint8_t *bytes, bool is_big_endian)
{
    return bytes[!is_big_endian] << 8 | bytes[is_big_endian];
}

static bool is_half(uint32_t unit, uint32_t which)
{
    return (unit & 0xfc00) == which;
}

static char *put_character(char *to, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

enum utf16_outcome utf16_convert(const void *text, size_t size, struct buffer *out)
{
    const uint8_t *bytes = text;
    bool is_big_endian = bytes[0] == 0xfe;
    char *to = buffer_reserve(out, size * 2);
    size_t at = UNIT_SIZE;
    for (; at + UNIT_SIZE <= size; at += UNIT_SIZE) {
        uint32_t code = unit_at(bytes + at, is_big_endian);
        if (is_half(code, SECOND_OF_PAIR))
            return UTF16_DAMAGED;
        if (is_half(code, FIRST_OF_PAIR)) {
            if (at + PAIR_SIZE > size)
                break;
            at += UNIT_SIZE;
            uint32_t second = unit_at(bytes + at, is_big_endian);
            if (!is_half(second, SECOND_OF_PAIR))
                return UTF16_DAMAGED;
            code = 0x10000 + ((code - FIRST_OF_PAIR) << 10) + (second - SECOND_OF_PAIR);
        }
        to = put_character(to, code);
        out->size = (size_t)(to - out->data);
    }
    return at == size ? UTF16_WHOLE : UTF16_CUT_SHORT;
}
