/* The agent's earliest chances to start.
 *
 * The loader runs a preloaded library's constructor after those of all the others. But each of
 * them first calls __gmon_start__, if there is one, and by then libc is ready. One that is
 * loaded later calls it too.
 */
#include <link.h>

#include "agent/hooks/entries.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/link_map.h"
#include "agent/os/redirect.h"
#include "agent/start/lifecycle.h"

#define WRAPPER_ADDRESS(name, ...) (void *)wrap_##name,

__attribute__((constructor)) static void at_load(void)
{
    static bool has_run;
    if (has_run)
        return;
    has_run = true;
    static void *const wrappers[] = {EACH_OPTIONAL_HOOK(WRAPPER_ADDRESS)};
    if (!lifecycle_load())
        return;
    redirect_optional_hooks(wrappers);
    entries_hook_at_start();
}

EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
    at_load();
    struct dl_find_object caller;
    if (!link_map_has_grown() || _dl_find_object(__builtin_return_address(0), &caller) != 0 ||
        link_map_was_at_start(caller.dlfo_link_map))
        return;
    patches_forget(caller.dlfo_link_map->l_addr);
    entries_hook_library(caller.dlfo_link_map);
}
