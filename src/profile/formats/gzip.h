/* gzip.h: gzip of whole buffers. Not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_GZIP_H
#define SONDE_PROFILE_FORMATS_GZIP_H

#include "base/buffer.h"
#include "base/error.h"

bool gzip_detect(const void *data, size_t size);

/* Appends the compressed data to `out`. */
void gzip_compress(const void *data, size_t size, struct buffer *out);

/* Appends the contents of every member to `out`; more than `limit` bytes is an error. */
bool gzip_decompress(const void *data, size_t size, size_t limit, struct buffer *out,
                     struct error *err);

#endif
