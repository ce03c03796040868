#include <stdlib.h>

void leak_in_plugin(void);

void leak_in_plugin(void)
{
    static void *volatile kept;
    kept = malloc(4321);
    free(malloc(777));
    (void)kept;
}
