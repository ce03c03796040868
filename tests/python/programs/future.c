/* Stands in for a CPython that does not exist yet: it has the symbols by which one is known. */
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096];
void *volatile block;

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
    block = malloc(1 << 26);
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(void)
{
    _PyEval_EvalFrameDefault();
    return 0;
}
