#include "profile/recording.h"

#include <unistd.h>

void recording_check(const char *folder, struct warnings *warnings)
{
    char *path = xasprintf("%s/" RECORDING_UNFINISHED_FILE, folder);
    if (access(path, F_OK) == 0)
        warnings_add_once(warnings,
                          "%s is incomplete: a save stopped partway, so some of its files may be "
                          "missing, or older than the others.",
                          folder);
    free(path);
}
