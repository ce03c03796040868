/* proto.h: pprof's profile.proto. Not signal-safe.
 *
 * What is written has ids 1..n in file order and valid UTF-8, as profile stores demand.
 * Every table entry is written, used or not: profile_compact() removes the unused.
 */
#ifndef SONDE_PROFILE_FORMATS_PROTO_H
#define SONDE_PROFILE_FORMATS_PROTO_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* Decodes and validates uncompressed bytes. NULL on failure. */
struct profile *proto_decode(const void *data, size_t size, struct error *err);

/* Whether these bytes, cut anywhere, could be the start of a profile. */
bool proto_may_start(const void *data, size_t size);

/* Each appends the encoded profile to `out`. */
void proto_encode(const struct profile *profile, struct buffer *out);
void proto_encode_gzip(const struct profile *profile, struct buffer *out);

/* Replaces `path` in one step with the gzipped profile. */
bool proto_write_file(const struct profile *profile, const char *path, struct error *err);

#endif
