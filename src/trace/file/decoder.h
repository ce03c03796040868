/* decoder.h: reads the events of one chunk, which it does not trust. */
#ifndef SONDE_TRACE_FILE_DECODER_H
#define SONDE_TRACE_FILE_DECODER_H

#include "trace/file/event.h"

struct chunk_thread {
    uint32_t thread;
    uint32_t row;    /* The caller's to set, to spare it a look-up. Starts as TRACE_NO_ROW. */
    bool is_ignored; /* The caller's to set, for trace_decoder_skip. Its CPU clock is then void. */
    struct trace_clocks clocks;
};

/* Empty when zeroed. */
struct trace_decoder {
    const uint8_t *at, *end;
    uint64_t left;
    int64_t ticks, origin_ticks;
    bool failed;
    VEC(struct chunk_thread) threads; /* Number 0 is no thread. */
    VEC(const char *) texts;
};

enum { TRACE_DECODER_SLACK = 8 };

/* Starts on a chunk's body, which must outlive its events and be followed by TRACE_DECODER_SLACK
 * readable bytes. Returns how many events it claims to hold. */
uint64_t trace_decoder_start(struct trace_decoder *decoder, const void *body, size_t size,
                             int64_t origin_ticks);

/* Sets the fields that the event's kind uses; `thread` and `other` index `decoder->threads`.
 * False at the chunk's end, where `decoder->failed` says whether it was damaged. */
bool trace_decoder_next(struct trace_decoder *decoder, struct trace_event *event);

/* Passes over most waits of ignored threads that come next, faster than they could be read. It
 * does not check them, so it is for a chunk that has been read before. */
void trace_decoder_skip(struct trace_decoder *decoder);

void trace_decoder_free(struct trace_decoder *decoder);

#endif
