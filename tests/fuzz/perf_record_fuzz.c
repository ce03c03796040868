/* One record of a perf event's ring. */
#include <string.h>

#include "inspect/perf_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *aligned = memcpy(xmalloc(size + 1), data, size);
    struct perf_record record;
    if (perf_record_read(aligned, size, &record)) {
        const char *text = record.what == PERF_MAPPED ? record.mapping.path : record.name;
        if ((text != NULL && text + strlen(text) >= (char *)aligned + size) ||
            (record.stack.size > 0 && record.stack.bytes + record.stack.size > aligned + size))
            abort();
    }
    free(aligned);
    return 0;
}
