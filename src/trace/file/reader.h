/* reader.h: the inside of an open trace, for the rest of this library. */
#ifndef SONDE_TRACE_FILE_READER_H
#define SONDE_TRACE_FILE_READER_H

#include <sys/types.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/warnings.h"
#include "trace/file/trace.h"

struct event_chunk {
    off_t offset; /* Of its body. */
    uint32_t size;
};

/* Events stay in the file, and are read a chunk at a time. */
struct trace {
    int fd;
    char *name;
    struct trace_info info;
    struct warnings warnings;
    int64_t origin_ticks;
    VEC(struct event_chunk) chunks;
    struct profile *names;
    struct map stacks; /* Stack to the index of its sample in `names`. */
};

/* Replaces the contents of `body` with the chunk's, and leaves the slack that a decoder needs. */
bool trace_read_chunk(const struct trace *trace, struct event_chunk chunk, struct buffer *body,
                      struct error *err);

/* Fails with "NAME is damaged: WHAT at byte OFFSET". */
bool trace_fail_damaged(const struct trace *trace, const char *what, off_t offset,
                        struct error *err);

/* The stack's locations in `trace->names`, leaf first. Sets `*count`, to 0 if it has no name. */
const uint32_t *trace_stack_locations(const struct trace *trace, uint32_t stack, size_t *count);

#endif
