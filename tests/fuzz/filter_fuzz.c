/* Filters as users type them: one line for each, in the order of struct profile_filters. */
#include <string.h>

#include "fuzz/profile_checks.h"
#include "profile/formats/read.h"

static const char sample[] =
    "worker 7 1.0: 5 cpu-clock:\n\t1 inner (inlined)\n\t1 leaf (/lib/a.so)\n"
    "\t2 main (/bin/app)\n"
    "main 8 2.0: 5 cpu-clock:\n\t3 [unknown] (/bin/app)\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile_filters filters = {0};
    const char **fields[] = {&filters.tagroot,   &filters.tagleaf,  &filters.focus,
                             &filters.ignore,    &filters.hide,     &filters.show,
                             &filters.show_from, &filters.tagfocus, &filters.tagignore,
                             &filters.tagshow,   &filters.taghide,  &filters.prune_from,
                             &filters.unit};
    char *text = xstrndup(size ? (const char *)data : "", size);
    runtime_frame_kind(text);
    char *rest = text;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = strsep(&rest, "\n");
    struct profile *profile = profile_read(sample, strlen(sample), NULL, NULL);
    require(profile != NULL);
    require(profile_filter(profile, &filters, NULL, NULL) == profile_filters_check(&filters, NULL));
    free(text);
    return check_profile(profile);
}
