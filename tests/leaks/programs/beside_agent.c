/* Loses a block that starts where one of the agent's areas ends. That takes luck with the real
 * agent, so this marks an area of its own in the same way. */
#include <sys/mman.h>

#include "waiting.h"
#include "wire/own_memory.h"

static NOINLINE void lose_beside_area(void)
{
    size_t page = (size_t)getpagesize();
    char *block = clean_block(4 << 20);
    char *below = block - (uintptr_t)block % page - page;
    struct wire_own_mark *mark = mmap(below, page, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (mark == MAP_FAILED)
        exit(2);
    *mark = (struct wire_own_mark){WIRE_OWN_MAGIC, (uintptr_t)mark, (uintptr_t)block};
}

int main(void)
{
    lose_beside_area();
    wipe_stack();
    await_line();
    return 0;
}
