/* A loadable module with thread-local data and a constructor that allocates.
 * It is built twice, with different IDs and therefore different stack frames. */
#include "common.h"

static __thread int calls;
static char *state;

__attribute__((constructor)) static void load(void)
{
    state = malloc(20000);
}
__attribute__((destructor)) static void unload(void)
{
    free(state);
}

int plugin_run(void)
{
    char frame[ID * ID * 200];
    memset(frame, 0x5a, sizeof frame);
    keep(frame);
    mixed_work();
    keep(frame);
    return state != NULL && ++calls > 0 ? ID : -1;
}
