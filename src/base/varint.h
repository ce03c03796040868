/* varint.h: whole numbers in as few bytes as they need: seven bits a byte, lowest first.
 * Not signal-safe. */
#ifndef SONDE_BASE_VARINT_H
#define SONDE_BASE_VARINT_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

enum { VARINT_MAX_SIZE = 10 };

/* Returns the end of what it wrote. */
static inline char *varint_write(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

/* The same with no branch on the size of a number that takes up to four bytes. It may write past
 * the end that it returns, within those four. */
static inline char *varint_write_short(char *at, uint32_t value)
{
    if (value >> 28 != 0)
        return varint_write(at, value);
    uint32_t word = (value & 0x3fff) | (value >> 14) << 16;
    word = (word & 0x007f007f) | (word & 0x3f803f80) << 1;
    unsigned last = (31 - __builtin_clz(word | 1)) / 8;
    word = htole32(word | 0x00808080 >> (24 - 8 * last));
    memcpy(at, &word, sizeof word);
    return at + last + 1;
}

static inline void varint_put(struct buffer *out, uint64_t value)
{
    if (out->capacity - out->size <= VARINT_MAX_SIZE)
        buffer_reserve(out, VARINT_MAX_SIZE);
    out->size = varint_write(out->data + out->size, value) - out->data;
}

struct varint_reader {
    const unsigned char *at, *end;
    bool has_failed; /* It was asked for more than it had. */
};

static inline struct varint_reader varint_reader_of(const void *data, size_t size)
{
    const unsigned char *start = data != NULL ? data : "";
    return (struct varint_reader){start, start + size, false};
}

/* 0 on failure. */
static inline uint64_t varint_get(struct varint_reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; reader->at < reader->end && shift < 64; shift += 7) {
        unsigned char byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->has_failed = true;
    return 0;
}

/* Reads a number of up to four bytes with no branch on its size, which it returns; 0 if it is
 * longer. Four bytes must be readable. */
static inline size_t varint_peek_short(const void *at, uint32_t *value)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    word = le32toh(word);
    uint32_t last_bytes = ~word & 0x80808080;
    if (last_bytes == 0)
        return 0;
    word &= last_bytes ^ (last_bytes - 1);
    word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
    *value = (word & 0x3fff) | (word >> 16) << 14;
    return (unsigned)__builtin_ctz(last_bytes) / 8 + 1;
}

/* Bytes that follow their count. The reader of them is empty on failure. */
static inline void varint_put_bytes(struct buffer *out, const void *data, size_t size)
{
    varint_put(out, size);
    buffer_put(out, data, size);
}

static inline struct varint_reader varint_get_bytes(struct varint_reader *reader)
{
    uint64_t size = varint_get(reader);
    reader->has_failed |= size > (size_t)(reader->end - reader->at);
    const unsigned char *start = reader->at;
    reader->at += reader->has_failed ? 0 : size;
    return (struct varint_reader){start, reader->at, false};
}

/* Small numbers of either sign become small ones without. */
static inline uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}

#endif
