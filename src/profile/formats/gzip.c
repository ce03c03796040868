/* libdeflate packs and unpacks, at over twice zlib's speed, but only whole buffers. zlib, which
 * libelf loads in any case, is for what needs a stream: judging input by its start, and saying what
 * is wrong with it in constant memory. */
#include "profile/formats/gzip.h"

#include <libdeflate.h>
#include <stdint.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"

/* Profiles shrink about five times. Past this size, this ratio marks a bomb. */
#define BOMB_SIZE ((size_t)64 << 20)
#define BOMB_RATIO 500

/* Above this size, time matters more than the last tenth of the compression. */
#define QUICK_SIZE ((size_t)4 << 20)

bool gzip_detect(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    return size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

static void *allocated(void *state)
{
    if (state == NULL) {
        say("out of memory");
        _Exit(1);
    }
    return state;
}

void gzip_compress(const void *data, size_t size, struct buffer *out)
{
    struct libdeflate_compressor *compressor =
        allocated(libdeflate_alloc_compressor(size > QUICK_SIZE ? 1 : 5));
    size_t bound = libdeflate_gzip_compress_bound(compressor, size);
    char *room = buffer_reserve(out, bound);
    out->size += libdeflate_gzip_compress(compressor, size ? data : "", size, room, bound);
    libdeflate_free_compressor(compressor);
}

static bool is_bomb(size_t packed, size_t unpacked)
{
    return unpacked > BOMB_SIZE && unpacked / BOMB_RATIO > packed;
}

static bool fail_bomb(struct error *err)
{
    return error_set(
        err, "the gzip data is too large: it unpacks to more than the limit of %d times its size",
        BOMB_RATIO);
}

/* The fast way, which has to be told a size that is large enough, and cannot say what is wrong. */
static bool unpack(const uint8_t *data, size_t size, size_t room, struct buffer *out)
{
    struct libdeflate_decompressor *decompressor = allocated(libdeflate_alloc_decompressor());
    char *start = buffer_reserve(out, room);
    size_t filled = 0;
    bool good = true;
    while (good && gzip_detect(data, size)) {
        size_t taken = 0;
        size_t given = 0;
        good = libdeflate_gzip_decompress_ex(decompressor, data, size, start + filled,
                                             room - filled, &taken, &given) == LIBDEFLATE_SUCCESS;
        data += taken;
        size -= taken;
        filled += given;
    }
    libdeflate_free_decompressor(decompressor);
    if (good)
        out->size += filled;
    return good;
}

/* Streams through the data in constant memory, to learn its size or its fault. */
static bool measure(z_stream *stream, size_t limit, size_t *total, struct error *err)
{
    uint8_t scratch[1 << 16];
    const uint8_t *start = stream->next_in;
    for (;;) {
        stream->next_out = scratch;
        stream->avail_out = sizeof scratch;
        int status = inflate(stream, Z_NO_FLUSH);
        *total += sizeof scratch - stream->avail_out;
        if (*total > limit)
            return error_set(err, "the gzip data unpacks to more than the limit of %s",
                             text_bytes((int64_t)limit).text);
        if (is_bomb(stream->next_in - start, *total))
            return fail_bomb(err);
        if (status == Z_STREAM_END && !gzip_detect(stream->next_in, stream->avail_in))
            return true;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_BUF_ERROR)
            return error_set(err, "the gzip data is cut short (a truncated file)");
        else if (status != Z_OK)
            return error_set(err, "the gzip data is damaged (%s)", stream->msg ? stream->msg : "?");
    }
}

bool gzip_peek(const void *data, size_t size, size_t wanted, struct buffer *out, struct error *err)
{
    z_stream stream = {.next_in = data,
                       .avail_in = size < UINT32_MAX ? size : UINT32_MAX,
                       .next_out = (uint8_t *)buffer_reserve(out, wanted),
                       .avail_out = wanted};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return error_set(err, "out of memory");
    int status = inflate(&stream, Z_NO_FLUSH);
    while (status == Z_STREAM_END && gzip_detect(stream.next_in, stream.avail_in)) {
        inflateReset(&stream);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    out->size += wanted - stream.avail_out;
    bool sound = status != Z_DATA_ERROR ||
                 error_set(err, "the gzip data is damaged (%s)", stream.msg ? stream.msg : "?");
    inflateEnd(&stream);
    return sound;
}

bool gzip_check_ratio(const void *data, size_t size, struct error *err)
{
    z_stream stream = {.next_in = data,
                       .avail_in = size < BOMB_SIZE / BOMB_RATIO ? size : BOMB_SIZE / BOMB_RATIO};
    size_t total = 0;
    if (inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK) {
        measure(&stream, BOMB_SIZE, &total, NULL);
        inflateEnd(&stream);
    }
    return total <= BOMB_SIZE || fail_bomb(err);
}

/* Right for the usual file: one member, whole, and under 4 GiB. */
static size_t declared_size(const uint8_t *data, size_t size)
{
    size_t declared = 0;
    for (size_t i = 1; i <= 4 && i <= size; i++)
        declared = declared << 8 | data[size - i];
    return declared;
}

bool gzip_decompress(const void *data, size_t size, size_t limit, struct buffer *out,
                     struct error *err)
{
    if (!gzip_detect(data, size) || size > UINT32_MAX)
        return error_set(err, "not gzip data under 4 GiB");
    size_t declared = declared_size(data, size);
    if (declared <= limit && !is_bomb(size, declared) && unpack(data, size, declared, out))
        return true;

    z_stream stream = {.next_in = data, .avail_in = size};
    if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK)
        return error_set(err, "out of memory");
    size_t total = 0;
    bool sound = measure(&stream, limit, &total, err);
    inflateEnd(&stream);
    return sound && (unpack(data, size, total, out) || error_set(err, "the gzip data is damaged"));
}
