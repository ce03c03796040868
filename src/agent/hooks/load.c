/* The agent's earliest chances to start.
 *
 * The loader runs a preloaded library's constructor after those of all the others. But each of
 * them first calls __gmon_start__, if there is one, and by then libc is ready.
 */
#include "agent/hooks/optional.h"
#include "agent/start/lifecycle.h"

__attribute__((constructor)) static void at_load(void)
{
    static bool has_run;
    if (has_run)
        return;
    has_run = true;
    if (!lifecycle_load())
        return;
    const struct redirect *const tables[] = {optional_spawners, optional_frees, NULL};
    redirect_functions(tables);
}

EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
    at_load();
}
