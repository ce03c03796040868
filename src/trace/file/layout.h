/* layout.h: the constants that the writer and the reader share. See docs/trace-format.md. */
#ifndef SONDE_TRACE_FILE_LAYOUT_H
#define SONDE_TRACE_FILE_LAYOUT_H

#include <libdeflate.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they are");

#define TRACE_MAGIC "SONDETRC"

enum {
    TRACE_VERSION = 1,
    TRACE_MAGIC_SIZE = sizeof TRACE_MAGIC - 1,
    TRACE_HEADER_SIZE = TRACE_MAGIC_SIZE + sizeof(uint32_t),
    TRACE_TICK_NS = 100,
    TRACE_CHUNK_LIMIT = 256 << 20,
};

/* Times and clocks stay below this, 28 years, so that sums of a few cannot overflow. */
#define TRACE_TICK_LIMIT (UINT64_C(1) << 53)

enum chunk_type { CHUNK_BEGIN = 1, CHUNK_NAMES, CHUNK_EVENTS, CHUNK_NOTE, CHUNK_END };

struct chunk_header {
    uint32_t type, size;
    uint64_t ticks;
    uint32_t body_crc;
    uint32_t header_crc; /* Tells a damaged size from a cut file. */
};

static inline uint32_t chunk_header_crc(const struct chunk_header *header)
{
    return libdeflate_crc32(0, header, offsetof(struct chunk_header, header_crc));
}

/* An event's first byte is its kind, or for a wait these bits. */
enum { TAG_WAIT = 0x80, TAG_HAS_WAKER = 0x40, TAG_HAS_CPU = 0x20, TAG_REASON = 0x1f };

enum { THREAD_IS_FIBER = 1, THREAD_IS_FRESH = 2 };

/* Bit CLOCKS_SHORT << N is set if short sum N follows. */
enum { CLOCKS_CPU = 1, CLOCKS_DELAY = 2, CLOCKS_WAITING = 4, CLOCKS_STACK = 8, CLOCKS_SHORT = 16 };

#endif
