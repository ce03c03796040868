/* chunks.h: a history's bytes, as checked chunks in a file and, until they are written, in memory.
 * See docs/history-format.md. Any number of readers, or one writer; not signal-safe. */
#ifndef SONDE_HISTORY_FILE_CHUNKS_H
#define SONDE_HISTORY_FILE_CHUNKS_H

#include "base/error.h"
#include "history/file/entries.h"

#define HISTORY_MAGIC "SONDEHIS"

enum {
    HISTORY_VERSION = 1,
    HISTORY_MAGIC_SIZE = sizeof HISTORY_MAGIC - 1,
    HISTORY_HEADER_SIZE = HISTORY_MAGIC_SIZE + sizeof(uint32_t),
    HISTORY_BODY_LIMIT = 256 << 20,
};

enum history_chunk_type {
    HISTORY_GRID = 1,
    HISTORY_CLOCK, /* At `from_ns`, the wall clock read `to_ns`. */
    HISTORY_NAMES,
    HISTORY_DESCRIPTIONS,
    HISTORY_ENTRIES, /* Of one kind. They lie between its two times. */
    HISTORY_TOTALS,  /* The sum of all earlier entries of that kind, none of them past `to_ns`. */
    HISTORY_COMMIT,  /* The chunks so far hold all that was known up to `to_ns`. */
};

struct history_chunk_header {
    uint32_t type, kind;
    int64_t from_ns, to_ns;
    uint32_t size, unpacked_size;
    uint32_t body_crc;
    uint32_t header_crc; /* Tells a damaged size from a cut file. */
};

struct history_chunk {
    struct history_chunk_header header;
    uint64_t offset; /* Of its body. */
};

struct history_bytes {
    int fd;          /* Or -1. */
    uint64_t stored; /* How many are in the file. */
    struct buffer rest;
    struct libdeflate_compressor *compressor;
};

static inline uint64_t history_bytes_size(const struct history_bytes *bytes)
{
    return bytes->stored + bytes->rest.size;
}

/* False, with errno, if they are not all there. */
bool history_bytes_read(const struct history_bytes *bytes, uint64_t offset, void *out, size_t size);

/* Moves the rest to the file. On failure nothing changes, and errno says why. */
bool history_bytes_store(struct history_bytes *bytes);

/* Writes them all to another file. On failure errno says why. */
bool history_bytes_copy(const struct history_bytes *bytes, int fd);

/* Closes the file too. */
void history_bytes_free(struct history_bytes *bytes);

/* Appends a chunk, after the file's own header if it is the first. Of `header`, only the type, kind
 * and times count. `body` may be NULL. */
struct history_chunk history_chunk_append(struct history_bytes *bytes,
                                          struct history_chunk_header header,
                                          const struct buffer *body);

/* Reads the header at `offset`. False if it is damaged, or if its chunk is not whole. */
bool history_chunk_find(const struct history_bytes *bytes, uint64_t offset,
                        struct history_chunk *chunk);

/* Holds the body that was last read. Empty when zeroed. */
struct chunk_reader {
    struct buffer body, packed;
    struct libdeflate_decompressor *decompressor;
};

/* False if the body is damaged or cannot be read. */
bool chunk_reader_load(struct chunk_reader *reader, const struct history_bytes *bytes,
                       const struct history_chunk *chunk);
void chunk_reader_free(struct chunk_reader *reader);

#endif
