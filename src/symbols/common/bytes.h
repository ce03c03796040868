/* bytes.h: reads little-endian DWARF without leaving its bounds. A read past the end gives 0 and
 * sets `failed`, so callers check once. Any thread. */
#ifndef SONDE_SYMBOLS_COMMON_BYTES_H
#define SONDE_SYMBOLS_COMMON_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct byte_reader {
    const uint8_t *at, *end;
    bool failed;
};

/* Passes `size` bytes and returns just those. */
static inline struct byte_reader bytes_take(struct byte_reader *bytes, uint64_t size)
{
    if (size > (uint64_t)(bytes->end - bytes->at)) {
        *bytes = (struct byte_reader){bytes->end, bytes->end, true};
        return *bytes;
    }
    bytes->at += size;
    return (struct byte_reader){bytes->at - size, bytes->at, bytes->failed};
}

/* A number of at most 8 bytes. */
static inline uint64_t bytes_number(struct byte_reader *bytes, size_t size)
{
    uint64_t value = 0;
    for (struct byte_reader taken = bytes_take(bytes, size); taken.end > taken.at;)
        value = value << 8 | *--taken.end;
    return value;
}

/* A LEB128 number. */
static inline uint64_t bytes_leb(struct byte_reader *bytes, bool is_signed)
{
    uint64_t value = 0;
    uint64_t byte = 0x80;
    unsigned shift = 0;
    for (; byte >= 0x80 && shift < 64; shift += 7) {
        byte = bytes_number(bytes, 1);
        value |= (byte & 0x7f) << shift;
    }
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

#endif
