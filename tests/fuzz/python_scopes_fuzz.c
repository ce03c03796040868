/* Python source, searched for the scope of each of its first lines. */
#include "symbols/named/python_scopes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer scope = {0};
    for (int32_t line = 0; line < 16; line++) {
        python_put_scope((const char *)data, size, "f", line, &scope);
        python_put_scope((const char *)data, size, "<lambda>", line, &scope);
    }
    buffer_free(&scope);
    return 0;
}
