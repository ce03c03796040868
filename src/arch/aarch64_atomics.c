/* What libgcc's atomics need of libc. Signal-safe. */
#include <sys/auxv.h>

/* They ask under this name which instructions the processor has. musl does not export it, and its
 * loader would refuse to start the program. */
__attribute__((visibility("hidden"))) unsigned long __getauxval(unsigned long type);

unsigned long __getauxval(unsigned long type)
{
    return getauxval(type);
}
