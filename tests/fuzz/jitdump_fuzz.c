/* A jitdump file, which arrives in two parts. */
#include "fuzz/code_table_checks.h"
#include "symbols/generated/jitdump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_table table = {0};
    struct jitdump dump = {0};
    size_t done = jitdump_read(&dump, &table, (const char *)data, size / 2, 0);
    if (done < size)
        jitdump_read(&dump, &table, (const char *)data + done, size - done, (int64_t)done);
    return check_code_table(&table);
}
