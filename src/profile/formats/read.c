#include "profile/formats/read.h"

#include <iconv.h>
#include <string.h>

#include "base/file.h"
#include "profile/formats/gzip.h"
#include "profile/formats/proto.h"
#include "profile/formats/readers.h"

#define WARN_MARK "%warn"
#define UTF8_MARK "\xef\xbb\xbf"

struct bytes {
    const char *data;
    size_t size;
};

static bool begins(struct bytes input, const char *prefix)
{
    return input.size >= strlen(prefix) && strncasecmp(input.data, prefix, strlen(prefix)) == 0;
}

static struct bytes after(struct bytes input, size_t count)
{
    return (struct bytes){input.data + count, input.size - count};
}

static struct bytes after_spaces(struct bytes input)
{
    if (begins(input, UTF8_MARK))
        input = after(input, strlen(UTF8_MARK));
    while (input.size > 0 && *input.data != '\0' && strchr(" \t\r\n", *input.data))
        input = after(input, 1);
    return input;
}

/* What the input is, if it is something that people hand to a profiler by mistake. */
static const char *foreign_kind(struct bytes input)
{
    static const struct {
        const char *magic, *kind;
    } kinds[] = {
        {"\177ELF", "an executable (ELF); to take names from it, put it before the profile"},
        {"PERFILE2", "perf's own data; read it with: perf script -i FILE | sonde top -"},
        {"SONDETRC", "a trace; 'sonde trace profile' makes profiles from it"},
        {"<!doctype", "an HTML page"},
        {"<html", "an HTML page"},
        {"<head>", "an HTML page"},
        {"<body", "an HTML page"},
        {"<h1>", "an HTML page"},
        {"<?xml", "an XML or SVG document"},
        {"<svg", "an SVG picture"},
        {"{\"", "JSON"},
        {"[{", "JSON"},
        {"{\n", "JSON"},
        {"{\r", "JSON"},
        {"PK\3\4", "a zip archive; unpack it first"},
        {"\x28\xb5\x2f\xfd", "zstd data; unpack it first"},
        {"\3757zXZ", "xz data; unpack it first"},
        {"\x1f\x8b", "gzip data inside gzip data; unpack it first"},
        {"\x89PNG", "a PNG picture"},
        {"%PDF", "a PDF document"},
        {"# callgrind format", "callgrind data, which Sonde only writes"},
    };
    input = after_spaces(input);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (begins(input, kinds[i].magic))
            return kinds[i].kind;
    return NULL;
}

/* Whether a failed decoding is worth reporting: the data opens with a field of a profile, and
 * soon has one of the bytes that nested fields start with, which text has not. */
static bool resembles_proto(struct bytes input)
{
    static const char first_tags[] = "\x0a\x12\x1a\x22\x2a\x32\x38\x40\x48\x50\x5a\x60\x68\x70\x78";
    size_t head = input.size < 24 ? input.size : 24;
    return input.data[0] != '\0' && strchr(first_tags, input.data[0]) &&
           (memchr(input.data, '\x08', head) || memchr(input.data, '\0', head));
}

static enum read_outcome read_lines(struct text_reader *reader, struct profile *profile)
{
    static enum read_outcome (*const readers[])(struct text_reader *, struct profile *) = {
        legacy_read_heap,   legacy_read_jemalloc, legacy_read_contention, legacy_read_java_heap,
        legacy_read_counts, legacy_read_threads,  perf_script_read,       folded_read,
    };
    const char *zero = memchr(reader->at, '\0', reader->end - reader->at);
    if (zero != NULL)
        return read_outcome_of(error_set(reader->err,
                                         "not a profile: unrecognized format, or damaged text "
                                         "(there is a zero byte at offset %td)",
                                         zero - reader->at));
    if (text_next(reader) == NULL)
        return READ_FOREIGN;
    enum read_outcome outcome = READ_FOREIGN;
    for (size_t i = 0; outcome == READ_FOREIGN && i < COUNT_OF(readers); i++)
        outcome = readers[i](reader, profile);
    return outcome;
}

static struct profile *read_other_formats(struct bytes input, struct warnings *warnings,
                                          struct error *err)
{
    struct text_reader reader = {
        .at = input.data, .end = input.data + input.size, .warnings = warnings, .err = err};
    struct profile *profile = profile_create();
    enum read_outcome outcome = legacy_read_cpu(&reader, profile);
    if (outcome == READ_FOREIGN)
        outcome = read_lines(&reader, profile);
    buffer_free(&reader.storage);
    if (outcome == READ_DONE && reader.skipped > 0)
        warnings_add(warnings, "skipped %zu line%s that could not be read (%sline %zu)",
                     reader.skipped, reader.skipped == 1 ? "" : "s",
                     reader.skipped == 1 ? "" : "the first is ", reader.first_skipped);
    if (outcome == READ_DONE)
        return profile;
    if (outcome == READ_FOREIGN)
        error_set(err, "not a profile: unrecognized format (Sonde reads profile.proto, the "
                       "gperftools, Go, Java and jemalloc formats, folded stacks and perf script)");
    profile_destroy(profile);
    return NULL;
}

static struct profile *read_plain(struct bytes input, struct warnings *warnings, struct error *err)
{
    const char *kind = foreign_kind(input);
    if (kind != NULL || after_spaces(input).size == 0) {
        error_set(err, "not a profile: it is %s", kind ? kind : "empty");
        return NULL;
    }
    struct profile *profile = proto_decode(input.data, input.size, err);
    return profile || resembles_proto(input) ? profile : read_other_formats(input, warnings, err);
}

/* Servers put these lines before a profile of any format. Joins their text in `message`. */
static struct bytes take_warn_lines(struct bytes input, struct buffer *message)
{
    while (begins(after_spaces(input), WARN_MARK)) {
        input = after(after_spaces(input), strlen(WARN_MARK));
        size_t length = 0;
        while (length < input.size && input.data[length] != '\n' && input.data[length] != '\r')
            length++;
        struct bytes text = after_spaces((struct bytes){input.data, length});
        while (text.size > 0 && text.data[text.size - 1] == ' ')
            text.size--;
        if (message->size > 0 && text.size > 0)
            buffer_putc(message, ' ');
        buffer_put(message, text.data, text.size);
        input = after(input, length + (length < input.size));
    }
    return input;
}

/* Windows shells save redirected text as UTF-16. */
static bool convert_utf16(struct bytes input, struct buffer *out, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set_errno(err, "cannot convert UTF-16 text");
    size_t room = input.size * 2;
    char *from = (char *)input.data;
    char *to = buffer_reserve(out, room);
    bool converted = iconv(converter, &from, &input.size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    out->size = to - out->data;
    return converted || error_set(err, "the UTF-16 text is damaged or cut short");
}

static struct profile *read_unpacked(struct bytes input, struct warnings *warnings,
                                     struct error *err)
{
    struct buffer converted = {0};
    struct buffer message = {0};
    struct profile *profile = NULL;
    bool is_utf16 = begins(input, "\xff\xfe") || begins(input, "\xfe\xff");
    if (!is_utf16 || convert_utf16(input, &converted, err)) {
        input = is_utf16 ? (struct bytes){converted.data, converted.size} : input;
        input = take_warn_lines(input, &message);
        if (message.size > 0 && after_spaces(input).size == 0) {
            error_set(err, "no profile, only this warning: %s", buffer_text(&message));
        } else {
            if (message.size > 0)
                warnings_add(warnings, "%s", buffer_text(&message));
            profile = read_plain(input, warnings, err);
        }
    }
    buffer_free(&converted);
    buffer_free(&message);
    return profile;
}

struct profile *profile_read(const void *data, size_t size, struct warnings *warnings,
                             struct error *err)
{
    if (!gzip_detect(data, size))
        return read_unpacked((struct bytes){size ? data : "", size}, warnings, err);
    struct buffer plain = {0};
    struct profile *profile = NULL;
    if (gzip_decompress(data, size, PROFILE_SIZE_LIMIT, &plain, err))
        profile = read_unpacked((struct bytes){plain.data, plain.size}, warnings, err);
    buffer_free(&plain);
    return profile;
}

struct profile *profile_read_file(const char *path, struct warnings *warnings, struct error *err)
{
    struct buffer data = {0};
    struct warnings own = {0};
    struct profile *profile = NULL;
    if (file_read(path, PROFILE_SIZE_LIMIT, &data, err)) {
        profile = profile_read(data.data, data.size, &own, err);
        if (profile == NULL)
            error_prefix(err, "%s", path);
    }
    warnings_move(warnings, &own, path);
    buffer_free(&data);
    return profile;
}
