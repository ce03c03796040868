/* cursor.h: reads unwind tables without leaving their bounds. A read past the end gives 0 and
 * sets `failed`, so callers check once. Signal-safe. */
#ifndef SONDE_UNWIND_CURSOR_H
#define SONDE_UNWIND_CURSOR_H

#include "unwind/memory.h"

struct memory_cursor {
    uintptr_t at, end;
    struct memory *memory; /* NULL if the bytes can be read in place. */
    bool failed;
};

/* From `address` to the end of `span`; failed if it is outside. */
static inline struct memory_cursor cursor_in(struct span span, uintptr_t address,
                                             struct memory *memory)
{
    bool inside = span_holds(span, address, 0);
    return (struct memory_cursor){inside ? address : span.end, span.end, memory, !inside};
}

/* Passes `size` bytes and returns a cursor over just those. */
static inline struct memory_cursor cursor_take(struct memory_cursor *cursor, uint64_t size)
{
    if (size > cursor->end - cursor->at) {
        cursor->failed = true;
        cursor->at = cursor->end;
        return *cursor;
    }
    cursor->at += size;
    return (struct memory_cursor){cursor->at - size, cursor->at, cursor->memory, cursor->failed};
}

/* A little-endian number of `size` bytes, from 1 to 8. */
static inline uint64_t cursor_unsigned(struct memory_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    struct memory_cursor bytes = cursor_take(cursor, size);
    for (unsigned shift = 0; bytes.at < bytes.end; shift += 8, bytes.at++) {
        const uint8_t *byte = (const uint8_t *)bytes.at;
        if (bytes.memory != NULL && (byte = memory_fetch(bytes.memory, bytes.at)) == NULL) {
            cursor->failed = true;
            cursor->at = cursor->end;
            return 0;
        }
        value |= (uint64_t)*byte << shift;
    }
    return value;
}

/* The same, sign-extended. Arithmetic on these wraps, as addresses do. */
static inline uint64_t cursor_signed(struct memory_cursor *cursor, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (cursor_unsigned(cursor, size) ^ sign) - sign;
}

/* A LEB128 number. */
static inline uint64_t cursor_leb(struct memory_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && (byte & 0x40) && shift < 57 ? value | ~UINT64_C(0) << (shift + 7)
                                                            : value;
    }
    cursor->failed = true;
    return 0;
}

#endif
