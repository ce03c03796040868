#include "history/file/history_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

/* Far more than Sonde writes, and few enough to fit in memory. */
#define MOST_NAME_BYTES ((size_t)1 << 30)
#define LATEST_UNIX_NS (INT64_MAX - HISTORY_TIME_LIMIT_NS)

static bool is_time(int64_t ns)
{
    return ns >= 0 && ns < HISTORY_TIME_LIMIT_NS;
}

static bool take_clock(struct history *history, const struct history_chunk_header *header)
{
    const struct history_clock *clocks = history->clocks.items;
    size_t count = history->clocks.count;
    if (header->to_ns < 0 || header->to_ns > LATEST_UNIX_NS ||
        (count > 0 && header->from_ns < clocks[count - 1].at_ns))
        return false;
    VEC_PUSH(&history->clocks, {header->from_ns, header->to_ns});
    return true;
}

/* False if it is malformed. A chunk of an unknown type is passed over. */
static bool take_chunk(struct history *history, const struct history_chunk *chunk,
                       struct chunk_reader *reader)
{
    const struct history_chunk_header *header = &chunk->header;
    if (!is_time(header->from_ns) ||
        (header->type == HISTORY_GRID) != (history->grid.cuts.count == 0))
        return false;
    if ((header->type == HISTORY_GRID || header->type == HISTORY_NAMES) &&
        !chunk_reader_load(reader, &history->bytes, chunk))
        return false;
    struct varint_reader body = varint_reader_of(reader->body.data, reader->body.size);
    switch (header->type) {
    case HISTORY_GRID:
        return grid_decode(&history->grid, body);
    case HISTORY_CLOCK:
        return take_clock(history, header);
    case HISTORY_NAMES:
        return names_decode(&history->names, body) &&
               names_bytes(&history->names) < MOST_NAME_BYTES;
    case HISTORY_ENTRIES:
    case HISTORY_TOTALS:
    case HISTORY_COMMIT:
        VEC_PUSH(&history->chunks, *chunk);
        return is_time(header->to_ns) && header->kind < history->names.kinds.count &&
               (header->type != HISTORY_COMMIT || header->to_ns >= history->end_ns);
    default:
        return true;
    }
}

static bool check_header(const struct history_bytes *bytes, struct error *err)
{
    struct {
        char magic[HISTORY_MAGIC_SIZE];
        uint32_t version;
    } header;
    if (!history_bytes_read(bytes, 0, &header, HISTORY_HEADER_SIZE) ||
        memcmp(header.magic, HISTORY_MAGIC, HISTORY_MAGIC_SIZE) != 0)
        return error_set(err, "not a history: it does not start with " HISTORY_MAGIC);
    return header.version == HISTORY_VERSION ||
           error_set(err,
                     "this history has format version %u, and this Sonde reads up to %d; "
                     "use a later release",
                     header.version, HISTORY_VERSION);
}

static bool read_index(struct history *history, struct chunk_reader *reader,
                       struct warnings *warnings, struct error *err)
{
    struct history_chunk chunk;
    struct history_chunk descriptions = {0};
    struct history_chunk committed_descriptions = {0};
    uint64_t committed_size = 0;
    size_t committed_chunks = 0;
    bool is_usable = false;
    for (uint64_t offset = HISTORY_HEADER_SIZE;
         history_chunk_find(&history->bytes, offset, &chunk) &&
         take_chunk(history, &chunk, reader);) {
        offset = chunk.offset + chunk.header.size;
        if (chunk.header.type == HISTORY_GRID)
            history->end_ns = grid_begin_ns(&history->grid);
        is_usable |= chunk.header.type == HISTORY_CLOCK;
        descriptions = chunk.header.type == HISTORY_DESCRIPTIONS ? chunk : descriptions;
        if (chunk.header.type != HISTORY_COMMIT)
            continue;
        history->end_ns = chunk.header.to_ns;
        committed_size = offset;
        committed_chunks = history->chunks.count;
        committed_descriptions = descriptions;
    }
    history->chunks.count = committed_chunks;
    if (!is_usable)
        return error_set(err, "this history is cut short or damaged before its first second");
    if (!chunk_reader_load(reader, &history->bytes,
                           committed_size > 0 ? &committed_descriptions : &descriptions))
        return error_set(err, "this history is damaged where it describes its profiles");
    buffer_put(&history->descriptions, reader->body.data, reader->body.size);
    if (committed_size != history_bytes_size(&history->bytes))
        warnings_add(warnings,
                     "the history is cut short or damaged, so it ends at its last whole "
                     "chunk, after %s",
                     text_duration(history->end_ns).text);
    return true;
}

static struct history *open_bytes(struct history_bytes bytes, struct warnings *warnings,
                                  struct error *err)
{
    struct history *history = xcalloc(1, sizeof *history);
    history->bytes = bytes;
    names_init(&history->names);
    struct chunk_reader reader = {0};
    bool is_read = check_header(&bytes, err) && read_index(history, &reader, warnings, err);
    chunk_reader_free(&reader);
    if (is_read)
        return history;
    history_close(history);
    return NULL;
}

/* Opening a pipe must not wait for its writer. */
static int open_regular(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
                                                               : -1;
}

bool history_is_file(const char *path)
{
    struct stat status;
    char magic[HISTORY_MAGIC_SIZE];
    int fd = open_regular(path, &status);
    if (fd < 0)
        return false;
    bool is_history = read(fd, magic, sizeof magic) == sizeof magic &&
                      memcmp(magic, HISTORY_MAGIC, sizeof magic) == 0;
    close(fd);
    return is_history;
}

struct history *history_open(const char *path, struct warnings *warnings, struct error *err)
{
    struct stat status = {.st_mode = S_IFREG};
    int fd = open_regular(path, &status);
    if (fd >= 0 && fstat(fd, &status) == 0)
        return open_bytes((struct history_bytes){fd, .stored = status.st_size}, warnings, err);
    if (S_ISREG(status.st_mode))
        error_set_errno(err, "cannot read the history");
    else
        error_set(err, "a history must be a regular file");
    if (fd >= 0)
        close(fd);
    return NULL;
}

struct history *history_open_buffer(struct buffer *contents, struct warnings *warnings,
                                    struct error *err)
{
    struct history_bytes bytes = {-1, .rest = *contents};
    *contents = (struct buffer){0};
    return open_bytes(bytes, warnings, err);
}

void history_close(struct history *history)
{
    if (history == NULL)
        return;
    history_bytes_free(&history->bytes);
    names_free(&history->names);
    VEC_FREE(&history->grid.cuts);
    VEC_FREE(&history->chunks);
    VEC_FREE(&history->clocks);
    buffer_free(&history->descriptions);
    free(history);
}

bool history_read_chunk(const struct history *history, const struct history_chunk *chunk,
                        struct chunk_reader *reader, history_visitor *visit, void *context,
                        struct error *err)
{
    if (chunk_reader_load(reader, &history->bytes, chunk)) {
        struct entry_reader entries;
        entry_reader_start(&entries, &history->names, chunk->header.kind, &reader->body);
        for (const struct history_entry *entry; (entry = entry_reader_next(&entries)) != NULL;)
            visit(context, entry);
        if (entry_reader_end(&entries))
            return true;
    }
    return error_set(err, "the history is damaged between %s and %s; ask for an earlier range",
                     text_duration(chunk->header.from_ns).text,
                     text_duration(chunk->header.to_ns).text);
}

static bool read_from(const struct history *history, size_t first, uint32_t kind, int64_t from_ns,
                      int64_t to_ns, history_visitor *visit, void *context, struct error *err)
{
    struct chunk_reader reader = {0};
    bool is_whole = true;
    for (size_t i = first; is_whole && i < history->chunks.count; i++) {
        const struct history_chunk *chunk = &history->chunks.items[i];
        if (chunk->header.type == HISTORY_ENTRIES && chunk->header.kind == kind &&
            chunk->header.from_ns < to_ns && chunk->header.to_ns > from_ns)
            is_whole = history_read_chunk(history, chunk, &reader, visit, context, err);
    }
    chunk_reader_free(&reader);
    return is_whole;
}

bool history_read_entries(const struct history *history, uint32_t kind, int64_t from_ns,
                          int64_t to_ns, history_visitor *visit, void *context, struct error *err)
{
    return read_from(history, 0, kind, from_ns, to_ns, visit, context, err);
}

struct summing {
    struct history_sum *sums;
    size_t type_count;
    int64_t at_ns;
    uint64_t sign;
};

static void add_to_sums(void *context, const struct history_entry *entry)
{
    const struct summing *summing = context;
    int64_t *sums = summing->sums[entry->series].values;
    for (size_t type = 0; type < summing->type_count; type++)
        sums[type] = (int64_t)((uint64_t)sums[type] +
                               summing->sign * (uint64_t)entry_before(entry, type, summing->at_ns));
}

bool history_add_sums(const struct history *history, uint32_t kind, int64_t at_ns, int sign,
                      struct history_sum *sums, struct error *err)
{
    struct summing summing = {sums, history->names.kinds.items[kind].type_count,
                              at_ns < history->end_ns ? at_ns : INT64_MAX, (uint64_t)(int64_t)sign};
    size_t first = history->chunks.count;
    for (; first > 0; first--) {
        const struct history_chunk_header *header = &history->chunks.items[first - 1].header;
        if (header->type == HISTORY_TOTALS && header->kind == kind &&
            header->to_ns <= summing.at_ns)
            break;
    }
    struct chunk_reader reader = {0};
    bool is_whole = first == 0 || history_read_chunk(history, &history->chunks.items[first - 1],
                                                     &reader, add_to_sums, &summing, err);
    chunk_reader_free(&reader);
    return is_whole &&
           read_from(history, first, kind, 0, summing.at_ns, add_to_sums, &summing, err);
}
