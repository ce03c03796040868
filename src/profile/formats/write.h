/* write.h: a profile in other tools' formats (proto.h has profile.proto). Not signal-safe.
 * Each function appends to `out`. */
#ifndef SONDE_PROFILE_FORMATS_WRITE_H
#define SONDE_PROFILE_FORMATS_WRITE_H

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* One line for each distinct stack of names, root first, with the sum of sample type `index`.
 * It reads back with the same names, for which some characters are spelled \xNN. False, with
 * nothing written, if it would be too large to read back. */
bool folded_write(const struct profile *profile, size_t index, struct buffer *out,
                  struct error *err);

/* Sample type `index` as a call graph for KCachegrind and callgrind_annotate. */
void callgrind_write(const struct profile *profile, size_t index, struct buffer *out);

/* The legacy bodies hold addresses, so the profile must describe one address space, with the
 * process's own addresses in its locations (callers as return address - 1) and mappings.
 * Locations without an address, such as [truncated], are left out. Clients arrive at the
 * profile's own values. All but the debug text end with the memory map. */

/* gperftools' binary CPU format, from the last sample type (nanoseconds) and the period. */
void legacy_write_cpu(const struct profile *profile, struct buffer *out);

/* From the types {alloc,inuse}_{objects,space}; a missing type counts as zero. The kind is
 * heap_v2 if the period and the `bytes` labels undo the unsampling exactly, else heapprofile. */
void legacy_write_heap(const struct profile *profile, struct buffer *out);

/* From the types objects and space. */
void legacy_write_growth(const struct profile *profile, struct buffer *out);

/* From the types contentions and delay (nanoseconds), with `sampling period = 1`. */
void legacy_write_contention(const struct profile *profile, uint64_t discarded_samples,
                             struct buffer *out);

/* Go's `debug=1` text, for people and for `go tool pprof`: the heap, contention or count layout
 * as the sample types suggest, each stack followed by its names as comments. `name` is the
 * profile's, such as "mutex" or "goroutine". Any profile will do. Names make it hundreds of times
 * larger than the profile: it stops, and returns false, once `out` has passed `limit` bytes. */
bool legacy_write_debug_text(const struct profile *profile, const char *name, size_t limit,
                             struct buffer *out);

#endif
