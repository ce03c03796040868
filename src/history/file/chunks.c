#include "history/file/chunks.h"

#include <errno.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they are");
_Static_assert(sizeof(struct history_chunk_header) == 40, "the file's layout");

/* No DEFLATE stream unpacks to more than 1,032 times its size. */
enum { PACKING_LEVEL = 2, LARGEST_EXPANSION = 1032, COPY_SIZE = 256 << 10 };

bool history_bytes_read(const struct history_bytes *bytes, uint64_t offset, void *out, size_t size)
{
    errno = ENODATA;
    if (offset > history_bytes_size(bytes) || size > history_bytes_size(bytes) - offset)
        return false;
    size_t in_file = offset < bytes->stored ? MIN(size, bytes->stored - offset) : 0;
    if (in_file > 0 && pread(bytes->fd, out, in_file, (off_t)offset) != (ssize_t)in_file)
        return false;
    if (in_file < size)
        memcpy((char *)out + in_file, bytes->rest.data + (offset + in_file - bytes->stored),
               size - in_file);
    return true;
}

bool history_bytes_store(struct history_bytes *bytes)
{
    if (lseek(bytes->fd, (off_t)bytes->stored, SEEK_SET) < 0)
        return false;
    if (!file_write_fd(bytes->fd, bytes->rest.data, bytes->rest.size)) {
        int cause = errno;
        errno = ftruncate(bytes->fd, (off_t)bytes->stored) == 0 ? cause : errno;
        return false;
    }
    bytes->stored += bytes->rest.size;
    buffer_free(&bytes->rest);
    return true;
}

bool history_bytes_copy(const struct history_bytes *bytes, int fd)
{
    char *block = xmalloc(COPY_SIZE);
    bool is_copied = true;
    for (uint64_t at = 0; is_copied && at < history_bytes_size(bytes); at += COPY_SIZE) {
        size_t size = MIN(COPY_SIZE, history_bytes_size(bytes) - at);
        is_copied = history_bytes_read(bytes, at, block, size) && file_write_fd(fd, block, size);
    }
    free(block);
    return is_copied;
}

void history_bytes_free(struct history_bytes *bytes)
{
    if (bytes->fd >= 0)
        close(bytes->fd);
    buffer_free(&bytes->rest);
    libdeflate_free_compressor(bytes->compressor);
    *bytes = (struct history_bytes){.fd = -1};
}

static uint32_t header_crc(const struct history_chunk_header *header)
{
    return libdeflate_crc32(0, header, offsetof(struct history_chunk_header, header_crc));
}

struct history_chunk history_chunk_append(struct history_bytes *bytes,
                                          struct history_chunk_header header,
                                          const struct buffer *body)
{
    if (history_bytes_size(bytes) == 0) {
        buffer_puts(&bytes->rest, HISTORY_MAGIC);
        buffer_put(&bytes->rest, &(uint32_t){HISTORY_VERSION}, sizeof(uint32_t));
    }
    header.unpacked_size = body != NULL ? body->size : 0;
    header.size = 0;
    size_t room = libdeflate_deflate_compress_bound(NULL, header.unpacked_size);
    char *packed = buffer_reserve(&bytes->rest, sizeof header + room) + sizeof header;
    if (body != NULL && body->size > 0) {
        if (bytes->compressor == NULL)
            bytes->compressor = allocated(libdeflate_alloc_compressor(PACKING_LEVEL));
        header.size =
            libdeflate_deflate_compress(bytes->compressor, body->data, body->size, packed, room);
    }
    header.body_crc = libdeflate_crc32(0, packed, header.size);
    header.header_crc = header_crc(&header);
    memcpy(packed - sizeof header, &header, sizeof header);
    bytes->rest.size += sizeof header + header.size;
    return (struct history_chunk){header, history_bytes_size(bytes) - header.size};
}

bool history_chunk_find(const struct history_bytes *bytes, uint64_t offset,
                        struct history_chunk *chunk)
{
    struct history_chunk_header *header = &chunk->header;
    chunk->offset = offset + sizeof *header;
    return history_bytes_read(bytes, offset, header, sizeof *header) &&
           header->header_crc == header_crc(header) &&
           header->size <= history_bytes_size(bytes) - chunk->offset &&
           header->size <= HISTORY_BODY_LIMIT && header->unpacked_size <= HISTORY_BODY_LIMIT &&
           header->unpacked_size <= (uint64_t)header->size * LARGEST_EXPANSION;
}

bool chunk_reader_load(struct chunk_reader *reader, const struct history_bytes *bytes,
                       const struct history_chunk *chunk)
{
    const struct history_chunk_header *header = &chunk->header;
    reader->body.size = 0;
    char *packed = buffer_reserve(&reader->packed, header->size);
    if (!history_bytes_read(bytes, chunk->offset, packed, header->size) ||
        libdeflate_crc32(0, packed, header->size) != header->body_crc)
        return false;
    if (reader->decompressor == NULL)
        reader->decompressor = allocated(libdeflate_alloc_decompressor());
    char *body = buffer_reserve(&reader->body, header->unpacked_size);
    reader->body.size = header->unpacked_size;
    return header->size == 0 ||
           libdeflate_deflate_decompress(reader->decompressor, packed, header->size, body,
                                         header->unpacked_size, NULL) == LIBDEFLATE_SUCCESS;
}

void chunk_reader_free(struct chunk_reader *reader)
{
    buffer_free(&reader->body);
    buffer_free(&reader->packed);
    libdeflate_free_decompressor(reader->decompressor);
    reader->decompressor = NULL;
}
