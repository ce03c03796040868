#include "standalone/bare.h"

#include "arch/entry.h"

int main(int count, char **arguments, char **environment);

__attribute__((used)) static void enter(long *stack)
{
    char **arguments = (char **)(stack + 1);
    BARE_CALL(exit_group, main((int)stack[0], arguments, arguments + stack[0] + 1));
}

ARCH_ENTRY(enter);
