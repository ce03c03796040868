#include "trace/file/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "profile/formats/expansion.h"
#include "profile/formats/gzip.h"
#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "trace/file/decoder.h"
#include "trace/file/layout.h"

/* For a trace that comes through a pipe or compressed, and so is held in memory. */
#define MEMORY_LIMIT ((size_t)2 << 30)
enum { NOTE_LIMIT = 1000 };

/* What opening a file learns as it walks the chunks. */
struct chunk_walk {
    struct trace *trace;
    struct merger *names;
    struct trace_decoder decoder;
    struct buffer body;
    uint64_t last_ticks;
    bool begun, ended;
};

bool trace_has_magic(const void *data, size_t size)
{
    return size >= TRACE_MAGIC_SIZE && memcmp(data, TRACE_MAGIC, TRACE_MAGIC_SIZE) == 0;
}

bool trace_fail_damaged(const struct trace *trace, const char *what, off_t offset,
                        struct error *err)
{
    return error_set(err, "%s is damaged: %s at byte %jd", trace->name, what, (intmax_t)offset);
}

static bool read_at(const struct trace *trace, off_t offset, void *data, size_t size,
                    struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(trace->fd, (char *)data + done, size - done, offset + (off_t)done);
        if (got > 0)
            done += got;
        else if (got == 0)
            return error_set(err, "%s became shorter while it was being read", trace->name);
        else if (errno != EINTR)
            return error_set_errno(err, "cannot read %s", trace->name);
    }
    return true;
}

bool trace_read_chunk(const struct trace *trace, struct event_chunk chunk, struct buffer *body,
                      struct error *err)
{
    body->size = 0;
    memset(buffer_reserve(body, chunk.size + TRACE_DECODER_SLACK) + chunk.size, 0,
           TRACE_DECODER_SLACK);
    body->size = chunk.size;
    return read_at(trace, chunk.offset, body->data, chunk.size, err);
}

static bool fail_foreign(const char *name, struct error *err)
{
    return error_set(err, "%s is not a Sonde trace; `sonde run --trace` records one", name);
}

bool trace_check_start(const void *data, size_t size, const char *name, struct error *err)
{
    if (!gzip_detect(data, size))
        return trace_has_magic(data, size) || fail_foreign(name, err);
    struct buffer start = {0};
    bool passes = gzip_peek(data, size, TRACE_MAGIC_SIZE, &start, err) ||
                  error_prefix(err, "%s is damaged", name);
    if (passes && start.size == TRACE_MAGIC_SIZE && !trace_has_magic(start.data, start.size))
        passes = fail_foreign(name, err);
    buffer_free(&start);
    return passes;
}

static bool check_header(const struct trace *trace, struct error *err)
{
    char header[TRACE_HEADER_SIZE] = {0};
    size_t size = trace->info.file_bytes < sizeof header ? trace->info.file_bytes : sizeof header;
    if (!read_at(trace, 0, header, size, err))
        return false;
    if (size == 0)
        return error_set(err, "%s is not a trace: it is empty", trace->name);
    if (memcmp(header, TRACE_MAGIC, size < TRACE_MAGIC_SIZE ? size : TRACE_MAGIC_SIZE) != 0)
        return fail_foreign(trace->name, err);
    if (size < sizeof header)
        return error_set(err, "%s is damaged: it is cut short inside its header", trace->name);
    uint32_t version;
    memcpy(&version, header + TRACE_MAGIC_SIZE, sizeof version);
    if (version > TRACE_VERSION)
        return error_set(err,
                         "%s comes from a newer version of Sonde: its format is version %" PRIu32
                         ", and this one reads up to %d; upgrade Sonde",
                         trace->name, version, TRACE_VERSION);
    return version != 0 || trace_fail_damaged(trace, "version 0", TRACE_MAGIC_SIZE, err);
}

static bool take_names(struct chunk_walk *walk)
{
    struct buffer plain = {0};
    struct profile *names = NULL;
    if (gzip_decompress(walk->body.data, walk->body.size, TRACE_CHUNK_LIMIT, &plain, NULL))
        names = proto_decode(buffer_text(&plain), plain.size, NULL);
    bool taken = names != NULL && expansion_check(names, walk->body.size, NULL) &&
                 merger_add(walk->names, names, NULL);
    profile_destroy(names);
    buffer_free(&plain);
    return taken;
}

/* Returns false if the chunk makes no sense. Types that a later version adds are skipped. */
static bool take_chunk(struct chunk_walk *walk, const struct chunk_header *header,
                       struct event_chunk chunk)
{
    struct trace *trace = walk->trace;
    if (header->ticks >= TRACE_TICK_LIMIT || walk->begun == (header->type == CHUNK_BEGIN))
        return false;
    switch (header->type) {
    case CHUNK_BEGIN:
        if (chunk.size < sizeof trace->info.wall_time_ns)
            return false;
        memcpy(&trace->info.wall_time_ns, walk->body.data, sizeof trace->info.wall_time_ns);
        walk->begun = true;
        trace->origin_ticks = (int64_t)header->ticks;
        return true;
    case CHUNK_NAMES:
        return take_names(walk);
    case CHUNK_EVENTS:
        VEC_PUSH(&trace->chunks, chunk);
        trace->info.event_bytes += sizeof *header + chunk.size;
        trace->info.event_count +=
            trace_decoder_start(&walk->decoder, walk->body.data, chunk.size, 0);
        walk->last_ticks = header->ticks;
        return true;
    case CHUNK_NOTE:
        warnings_add(&trace->warnings, "%s: %.*s", trace->name, NOTE_LIMIT,
                     buffer_text(&walk->body));
        return true;
    case CHUNK_END:
        walk->ended = true;
        walk->last_ticks = header->ticks;
        return true;
    default:
        return true;
    }
}

static bool walk_chunks(struct chunk_walk *walk, struct error *err)
{
    struct trace *trace = walk->trace;
    struct chunk_header header;
    off_t at = TRACE_HEADER_SIZE;
    while (!walk->ended && at + sizeof header <= trace->info.file_bytes) {
        if (!read_at(trace, at, &header, sizeof header, err))
            return false;
        if (header.header_crc != chunk_header_crc(&header) || header.size > TRACE_CHUNK_LIMIT)
            return trace_fail_damaged(trace, "a bad chunk header", at, err);
        struct event_chunk chunk = {at + (off_t)sizeof header, header.size};
        if ((uint64_t)chunk.offset + chunk.size > trace->info.file_bytes)
            return true;
        if (!trace_read_chunk(trace, chunk, &walk->body, err))
            return false;
        if (header.body_crc != libdeflate_crc32(0, walk->body.data, chunk.size))
            return trace_fail_damaged(trace, "a wrong checksum in the chunk", at, err);
        if (!take_chunk(walk, &header, chunk))
            return trace_fail_damaged(trace, "a malformed chunk", at, err);
        at = chunk.offset + chunk.size;
    }
    if (walk->ended && (uint64_t)at < trace->info.file_bytes)
        warnings_add(&trace->warnings, "%s: ignored %s after the end of the trace", trace->name,
                     text_bytes((int64_t)trace->info.file_bytes - at).text);
    return true;
}

static void index_stacks(struct trace *trace)
{
    const struct profile *names = trace->names;
    for (size_t i = 0; i < names->samples.count; i++) {
        const struct profile_sample *sample = &names->samples.items[i];
        if (sample->label_count > 0)
            map_insert(&trace->stacks, names->labels.items[sample->first_label].number)->value = i;
    }
    map_remove(&trace->stacks, TRACE_NO_STACK);
}

static bool walk_file(struct trace *trace, struct error *err)
{
    struct chunk_walk walk = {.trace = trace, .names = merger_create()};
    bool whole = walk_chunks(&walk, err);
    trace->names = merger_finish(walk.names);
    trace_decoder_free(&walk.decoder);
    buffer_free(&walk.body);
    if (!whole)
        return false;
    if (!walk.begun)
        return error_set(err, "%s is damaged: it is cut short before its first chunk", trace->name);
    if (trace->names == NULL)
        trace->names = profile_create();
    index_stacks(trace);
    if ((int64_t)walk.last_ticks > trace->origin_ticks)
        trace->info.duration_ns = ((int64_t)walk.last_ticks - trace->origin_ticks) * TRACE_TICK_NS;
    if (!walk.ended)
        warnings_add(&trace->warnings,
                     "%s is cut short (truncated, or still being recorded): read up to its last "
                     "whole chunk, the first %s",
                     trace->name, text_duration(trace->info.duration_ns).text);
    trace->info.warnings = (const char *const *)trace->warnings.lines.items;
    trace->info.warning_count = trace->warnings.lines.count;
    return true;
}

/* Takes `fd`, a file of `size` bytes. */
static struct trace *open_descriptor(int fd, size_t size, const char *name, struct error *err)
{
    struct trace *trace = xcalloc(1, sizeof *trace);
    trace->fd = fd;
    trace->info.name = trace->name = xstrdup(name);
    trace->info.file_bytes = size;
    if (check_header(trace, err) && walk_file(trace, err))
        return trace;
    trace_close(trace);
    return NULL;
}

static struct trace *open_plain(const void *data, size_t size, const char *name, struct error *err)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    if (fd >= 0 && file_write_fd(fd, data, size))
        return open_descriptor(fd, size, name, err);
    error_set_errno(err, "cannot hold %s in memory", name);
    if (fd >= 0)
        close(fd);
    return NULL;
}

struct trace *trace_open_memory(const void *data, size_t size, const char *name, struct error *err)
{
    if (!gzip_detect(data, size))
        return open_plain(data, size, name, err);
    if (!trace_check_start(data, size, name, err))
        return NULL;
    struct buffer plain = {0};
    struct trace *trace = NULL;
    if (gzip_decompress(data, size, MEMORY_LIMIT, &plain, err))
        trace = open_plain(plain.data, plain.size, name, err);
    else
        error_prefix(err, "%s is damaged", name);
    buffer_free(&plain);
    return trace;
}

static struct trace *open_stream(int fd, const char *name, struct error *err)
{
    struct buffer contents = {0};
    struct trace *trace = NULL;
    if (file_read_checked(fd, name, MEMORY_LIMIT, trace_check_start, &contents, err))
        trace = trace_open_memory(contents.data, contents.size, name, err);
    buffer_free(&contents);
    return trace;
}

static struct trace *open_file(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        error_set_errno(err, "cannot open %s", path);
        return NULL;
    }
    struct stat status;
    char start[TRACE_MAGIC_SIZE] = {0};
    bool seekable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                    pread(fd, start, sizeof start, 0) >= 0;
    if (seekable && !gzip_detect(start, sizeof start))
        return open_descriptor(fd, status.st_size, path, err);
    struct trace *trace = open_stream(fd, path, err);
    close(fd);
    return trace;
}

struct trace *trace_open(const char *path, struct error *err)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return open_stream(STDIN_FILENO, "standard input", err);
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return open_file(path, err);
    char *inside = xasprintf("%s/" TRACE_FILE_NAME, path);
    struct trace *trace = NULL;
    if (access(inside, F_OK) != 0 && errno == ENOENT)
        error_set(err, "%s holds no " TRACE_FILE_NAME "; `sonde run --trace` records one", path);
    else
        trace = open_file(inside, err);
    free(inside);
    return trace;
}

void trace_close(struct trace *trace)
{
    if (trace == NULL)
        return;
    close(trace->fd);
    free(trace->name);
    warnings_free(&trace->warnings);
    VEC_FREE(&trace->chunks);
    profile_destroy(trace->names);
    map_free(&trace->stacks);
    free(trace);
}

const uint32_t *trace_stack_locations(const struct trace *trace, uint32_t stack, size_t *count)
{
    const struct map_entry *entry = map_find(&trace->stacks, stack);
    const struct profile_sample *sample = entry ? &trace->names->samples.items[entry->value] : NULL;
    *count = sample ? sample->frame_count : 0;
    return *count > 0 ? trace->names->frames.items + sample->first_frame : NULL;
}
