/* dlclose. Unlike dlopen, it does not depend on who calls it. */
#include "agent/core/define_object.h"
#include "agent/core/stack_cache.h"
#include "agent/hooks/wrappers.h"
#include "agent/unwind/unloading.h"

int wrap_dlclose(void *library)
{
    /* Before, for a load that races with this; after, for stacks taken in its destructors. */
    stack_caches_note_unload();
    unloading_begin();
    int result = REAL(dlclose)(library);
    unloading_end();
    stack_caches_note_unload();
    report_unloaded_objects();
    return result;
}
