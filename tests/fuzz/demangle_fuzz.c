/* Symbols from any file, and names from any profile. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "symbols/symbolize.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *symbol = xstrndup((const char *)data, size);
    struct profile *profile = profile_create();
    profile_add_function(profile,
                         (struct profile_function){.system_name = profile_intern(profile, symbol)});
    for (int mode = DEMANGLE_SHORT; mode <= DEMANGLE_NONE; mode++)
        symbolize_demangle(profile, mode, true);
    if (strcmp(profile_text(profile, profile->functions.items[0].name), symbol) != 0)
        abort();

    struct buffer name = {0};
    demangle_function_name(symbol, &name);
    buffer_free(&name);
    profile_destroy(profile);
    free(symbol);
    return 0;
}
