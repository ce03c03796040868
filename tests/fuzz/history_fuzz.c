/* The history's reader, and each query of what it accepts. */
#include <string.h>
#include <sys/param.h>

#include "fuzz/fuzz.h"
#include "history/read/curves.h"
#include "history/read/profiles.h"
#include "history/write/replay.h"
#include "profile/formats/proto.h"

/* Nearly every change to a file would stop at a checksum or in DEFLATE. So an input that does not
 * start as a file does is a list of chunks, each a header with a plain body of `size` bytes. */
static struct buffer make_file(const uint8_t *data, size_t size)
{
    struct history_bytes bytes = {.fd = -1};
    struct history_chunk_header header;
    if (size >= HISTORY_MAGIC_SIZE && memcmp(data, HISTORY_MAGIC, HISTORY_MAGIC_SIZE) == 0)
        buffer_put(&bytes.rest, data, size);
    for (size_t at = bytes.rest.size; at + sizeof header <= size;) {
        memcpy(&header, data + at, sizeof header);
        at += sizeof header;
        struct buffer body = {(char *)data + at, .size = MIN(header.size, size - at)};
        history_chunk_append(&bytes, header, &body);
        at += body.size;
    }
    struct buffer file = bytes.rest;
    bytes.rest = (struct buffer){0};
    history_bytes_free(&bytes);
    return file;
}

/* Whatever it makes must be a profile that Sonde reads. Destroys it. */
static void check_profile(struct profile *profile)
{
    if (profile == NULL)
        return;
    struct buffer encoded = {0};
    proto_encode(profile, &encoded);
    struct profile *again = proto_decode(encoded.data, encoded.size, NULL);
    if (again != NULL && again->samples.count != profile->samples.count)
        abort();
    profile_destroy(again);
    profile_destroy(profile);
    buffer_free(&encoded);
}

static void ask(const struct history *history, struct history_range range)
{
    const char *const names[] = {"cpu", "heap", "peak", "mutex"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_profile(history_profile(history, names[i], range, NULL));
    timed_samples samples = {0};
    struct profile *profile = history_timed_profile(history, range, &samples, NULL);
    VEC_EACH (sample, &samples)
        if (profile != NULL && sample->sample >= profile->samples.count)
            abort();
    profile_destroy(profile);
    VEC_FREE(&samples);
    history_points points = {0};
    history_read_curves(history, range, 100, &points, NULL);
    VEC_FREE(&points);
    history_count_cpu(history, range.from_ns, NS_PER_MS, (int64_t[50]){0}, 50, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer file = make_file(data, size);
    struct history *history = history_open_buffer(&file, NULL, NULL);
    struct history_range range;
    if (history != NULL)
        ask(history, history_whole_range(history));
    if (history != NULL &&
        history_parse_range(history, (struct range_text){"1.5s", "-1s"}, &range, NULL, NULL)) {
        ask(history, range);
        if (history_excerpt(history, range.from_ns, range.to_ns, 1 << 20, &file, NULL))
            history_close(history_open_buffer(&file, NULL, NULL));
    }
    buffer_free(&file);
    history_close(history);
    return 0;
}
