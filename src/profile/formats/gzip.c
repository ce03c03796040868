/* libdeflate does not stream, so each attempt is given a bounded room, and is repeated with more if
 * that was too little. */
#include "profile/formats/gzip.h"

#include <endian.h>
#include <libdeflate.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"

/* Profiles shrink about five times. Past this size, this ratio marks a bomb. */
#define BOMB_SIZE ((size_t)64 << 20)
#define BOMB_RATIO 500

/* Above this size, time matters more than the last tenth of the compression. */
#define QUICK_SIZE ((size_t)4 << 20)

/* libdeflate stops before a block or a match that does not fit, and none is this long. */
#define LONGEST_STEP ((size_t)68 << 10)

enum { HEADER_SIZE = 10, TRAILER_SIZE = 8, DEFLATE_METHOD = 8 };
enum { HAS_HEADER_CRC = 2, HAS_EXTRA = 4, HAS_NAME = 8, HAS_COMMENT = 16, RESERVED_FLAGS = 0xe0 };

/* libdeflate does not tell a stream that ends early from one that makes no sense: UNREADABLE. */
enum unpack_result { UNPACKED, NO_ROOM, CUT_SHORT, UNREADABLE, BAD_HEADER, BAD_CHECKSUM };

struct gzip_members {
    const uint8_t *data;
    size_t size;
};

bool gzip_detect(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    return size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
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

static uint32_t read_u32(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

/* More than `size` if the header is cut short. */
static size_t header_size(const uint8_t *data, size_t size)
{
    size_t at = HEADER_SIZE;
    if (size < at + TRAILER_SIZE)
        return size + 1;
    if (data[3] & HAS_EXTRA)
        at += 2 + (data[at] | data[at + 1] << 8);
    for (int text = HAS_NAME; text <= HAS_COMMENT; text *= 2)
        if (data[3] & text && at <= size)
            at += strnlen((const char *)data + at, size - at) + 1;
    return at + (data[3] & HAS_HEADER_CRC ? 2 : 0);
}

static enum unpack_result unpack_member(struct libdeflate_decompressor *decompressor,
                                        struct gzip_members *rest, size_t room, struct buffer *out)
{
    size_t at = header_size(rest->data, rest->size);
    if (at > rest->size)
        return CUT_SHORT;
    if (rest->data[2] != DEFLATE_METHOD || rest->data[3] & RESERVED_FLAGS)
        return BAD_HEADER;
    char *plain = buffer_reserve(out, room);
    size_t taken;
    size_t given;
    enum libdeflate_result result = libdeflate_deflate_decompress_ex(
        decompressor, rest->data + at, rest->size - at, plain, room, &taken, &given);
    if (result != LIBDEFLATE_SUCCESS)
        return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NO_ROOM : UNREADABLE;
    const uint8_t *trailer = rest->data + at + taken;
    at += taken + TRAILER_SIZE;
    if (at > rest->size)
        return CUT_SHORT;
    if (read_u32(trailer) != libdeflate_crc32(0, plain, given) ||
        read_u32(trailer + 4) != (uint32_t)given)
        return BAD_CHECKSUM;
    out->size += given;
    *rest = (struct gzip_members){rest->data + at, rest->size - at};
    return UNPACKED;
}

/* Appends whole members while `out` stays within `end` bytes, and leaves `rest` at the next. */
static enum unpack_result unpack(struct gzip_members *rest, size_t end, struct buffer *out)
{
    struct libdeflate_decompressor *decompressor = allocated(libdeflate_alloc_decompressor());
    enum unpack_result result = UNPACKED;
    while (result == UNPACKED && gzip_detect(rest->data, rest->size))
        result = unpack_member(decompressor, rest, end - out->size, out);
    libdeflate_free_decompressor(decompressor);
    return result;
}

static bool fail(enum unpack_result result, struct error *err)
{
    static const char *const causes[] = {
        [CUT_SHORT] = "cut short (a truncated file)",
        [UNREADABLE] = "cut short (a truncated file), or else damaged",
        [BAD_HEADER] = "damaged (its header is not valid)",
        [BAD_CHECKSUM] = "damaged (its checksum is wrong)",
    };
    return error_set(err, "the gzip data is %s", causes[result]);
}

static bool fail_bomb(struct error *err)
{
    return error_set(
        err, "the gzip data is too large: it unpacks to more than the limit of %d times its size",
        BOMB_RATIO);
}

/* libdeflate promises nothing of its output when it runs out of room. But that is also the window
 * which it copies matches from, so all that it had decoded is there. gzip_test.c checks this. */
bool gzip_peek(const void *data, size_t size, size_t wanted, struct buffer *out, struct error *err)
{
    struct gzip_members rest = {data, size};
    size_t end = out->size + wanted;
    size_t room = wanted + LONGEST_STEP;
    enum unpack_result result = unpack(&rest, out->size + room, out);
    out->size = result == NO_ROOM ? end : MIN(out->size, end);
    if (result == UNREADABLE && rest.size > room + room / 2) /* Enough to have filled the room. */
        return error_set(err, "the gzip data is damaged");
    return (result != BAD_HEADER && result != BAD_CHECKSUM) || fail(result, err);
}

bool gzip_check_ratio(const void *data, size_t size, struct error *err)
{
    struct gzip_members start = {data, MIN(size, BOMB_SIZE / BOMB_RATIO)};
    struct buffer scratch = {0};
    enum unpack_result result = unpack(&start, BOMB_SIZE, &scratch);
    buffer_free(&scratch);
    return result != NO_ROOM || fail_bomb(err);
}

bool gzip_decompress(const void *data, size_t size, size_t limit, struct buffer *out,
                     struct error *err)
{
    if (!gzip_detect(data, size))
        return error_set(err, "not gzip data");
    struct gzip_members rest = {data, size};
    size_t start = out->size;
    size_t most = MIN(limit, MAX(BOMB_SIZE, size * BOMB_RATIO));
    /* The trailer is right for the usual file: one member, and whole. */
    size_t room = size >= TRAILER_SIZE ? read_u32(rest.data + size - 4) : 0;
    room = room <= most ? room : 0;
    enum unpack_result result;
    while ((result = unpack(&rest, start + room, out)) == NO_ROOM && room < most &&
           (room < BOMB_SIZE / 2 || gzip_check_ratio(rest.data, rest.size, NULL)))
        room = MIN(2 * MAX(room, size), most);
    if (result == UNPACKED)
        return true;
    out->size = start;
    if (result != NO_ROOM)
        return fail(result, err);
    return room < limit ? fail_bomb(err)
                        : error_set(err, "the gzip data unpacks to more than the limit of %s",
                                    text_bytes((int64_t)limit).text);
}
