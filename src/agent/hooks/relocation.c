/* Has glibc's loader call the agent as it relocates it, which is before any constructor.
 *
 * It does so to resolve an indirect function. musl has none of those, and would refuse the
 * agent, so this one has a name that musl defines for itself. To a program it is absent.
 *
 * The call below must be this file's only one through the PLT: those are bound last, when the
 * rest of the agent is ready.
 */
#include "agent/hooks/wrappers.h"
#include "agent/start/other_libc.h"

typedef void function(void);

static __attribute__((used, no_stack_protector)) function *resolve(void)
{
    other_libc_leave();
    return NULL;
}

EXPORT void __dls3(void) __attribute__((ifunc("resolve")));

static __attribute__((used, retain)) void never_called(void)
{
    __dls3();
}
