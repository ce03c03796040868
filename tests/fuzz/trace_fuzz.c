/* The trace reader, and every analysis of what it accepts.
 * Also built from: tests/trace/invariants.c */
#include <string.h>

#include "fuzz/fuzz.h"
#include "trace/file/layout.h"
#include "trace/invariants.h"

/* Else nearly every change would stop at a checksum. */
static void repair_checksums(uint8_t *file, size_t size)
{
    struct chunk_header header;
    for (size_t at = TRACE_HEADER_SIZE; at + sizeof header <= size;) {
        memcpy(&header, file + at, sizeof header);
        if (header.size <= size - at - sizeof header)
            header.body_crc = libdeflate_crc32(0, file + at + sizeof header, header.size);
        header.header_crc = chunk_header_crc(&header);
        memcpy(file + at, &header, sizeof header);
        at += sizeof header + header.size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *file = memcpy(xmalloc(size + 1), data, size);
    repair_checksums(file, size);
    struct error err = {0};
    struct trace *trace = trace_open_memory(file, size, "fuzz", &err);
    if ((trace == NULL || !invariants_check(trace, &err)) && strstr(err.message, "fuzz") == NULL)
        abort();
    trace_close(trace);
    free(file);
    return 0;
}
