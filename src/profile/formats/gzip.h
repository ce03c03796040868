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

/* Appends the first `wanted` bytes of the contents, or all if they are fewer. False if damage was
 * found. Data that is cut short is no error, but may give nothing unless it goes well past those.
 */
bool gzip_peek(const void *data, size_t size, size_t wanted, struct buffer *out, struct error *err);

/* False if the start of the data already unpacks to too many times its size. */
bool gzip_check_ratio(const void *data, size_t size, struct error *err);

#endif
