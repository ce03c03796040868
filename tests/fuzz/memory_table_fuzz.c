/* The table of resident memory, from any profile. */
#include "fuzz/profile_checks.h"
#include "profile/formats/read.h"
#include "report/findings/memory_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile *profile = profile_read(data, size, NULL, NULL);
    struct memory_table table = {0};
    if (profile != NULL && memory_table_read(&table, profile, 5, NULL)) {
        struct text_output output = {0};
        memory_table_print(&output, &table, MOMENT_LATEST, 80);
        memory_table_put_json(&(struct json){.out = &output.text}, NULL, &table, MOMENT_LATEST);
        require(output.text.size > 0);
        buffer_free(&output.text);
    }
    memory_table_free(&table);
    profile_destroy(profile);
    return 0;
}
