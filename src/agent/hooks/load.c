/* The agent's earliest chances to start.
 *
 * The loader runs a preloaded library's constructor after those of all the others. But each of
 * them first calls __gmon_start__, if there is one, and by then libc is ready. One that is
 * loaded later calls it too. musl has no such call, but runs this constructor first.
 */
#include <link.h>

#include "agent/core/thread.h"
#include "agent/hooks/entries.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/exports.h"
#include "agent/os/link_map.h"
#include "agent/os/redirect.h"
#include "agent/start/lifecycle.h"

#define WRAPPER_ADDRESS(name, ...) (void *)wrap_##name,
#define MUSL_WRAPPER_ADDRESS(name) (void *)wrap_musl_##name,

static void fit_exports(void)
{
    exports_fit((void *const[]){EACH_MUSL_HOOK(MUSL_WRAPPER_ADDRESS)});
}

__attribute__((constructor)) static void at_load(void)
{
    static bool has_run;
    if (has_run)
        return;
    has_run = true;
    static void *const wrappers[] = {EACH_OPTIONAL_HOOK(WRAPPER_ADDRESS)};
    bool is_in_the_way = lifecycle_load();
    if (!libc_is_current())
        fit_exports();
    if (is_in_the_way) {
        redirect_optional_hooks(wrappers);
        entries_hook_at_start();
    }
    libc_assume_alone(false);
}

EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
    at_load();
    if (link_map_has_grown() && link_map_add_threads()) {
        threads_start();
        fit_exports();
    }
    struct dl_find_object caller;
    if (!link_map_has_grown() || libc_find_object(__builtin_return_address(0), &caller) != 0 ||
        link_map_was_at_start(caller.dlfo_link_map))
        return;
    patches_forget(caller.dlfo_link_map->l_addr);
    entries_hook_library(caller.dlfo_link_map);
}
