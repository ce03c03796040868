/* A perf map, which arrives in two parts. */
#include "fuzz/code_table_checks.h"
#include "symbols/generated/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_table table = {0};
    struct perf_map map = {0};
    size_t done = perf_map_read(&map, &table, (const char *)data, size / 2, 0);
    perf_map_read(&map, &table, (const char *)data + done, size - done, (int64_t)done);
    return check_code_table(&table);
}
