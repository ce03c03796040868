/* dlclose. Unlike dlopen, it does not depend on who calls it. */
#include <dlfcn.h>

#include "agent/core/announce.h"
#include "agent/core/stack_memo.h"
#include "agent/os/next.h"

EXPORT int dlclose(void *library)
{
    /* Before, for a load that races with this; after, for stacks taken in its destructors. */
    stack_memos_note_unload();
    int result = NEXT(dlclose)(library);
    stack_memos_note_unload();
    announce_unloads();
    return result;
}
