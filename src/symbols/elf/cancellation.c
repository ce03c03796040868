#include "symbols/elf/cancellation.h"

#include <string.h>

#include "arch/arch.h"
#include "symbols/elf/extents.h"

enum { MOST_CALLERS = 4 };

static bool calls(const struct elf_section *text, const struct address_range *function,
                  uint64_t target)
{
    uint64_t base = text->header.sh_addr;
    return function->low >= base && function->high - base <= text->header.sh_size &&
           arch_calls(text->bytes + (function->low - base), function->high - function->low,
                      function->low, target);
}

static void add_callers(const struct elf_section *text, const struct ranges *extents,
                        uint64_t innermost, struct ranges *functions)
{
    const struct address_range *all = extents->sorted.items;
    for (size_t i = 0; i < extents->sorted.count && functions->sorted.count <= MOST_CALLERS; i++) {
        if (!calls(text, &all[i], innermost))
            continue;
        ranges_add(functions, all[i].low, all[i].high, 0);
        /* __syscall_cancel follows in the same source file, unless it has this one inlined. */
        if (i + 1 < extents->sorted.count && calls(text, &all[i + 1], all[i].low))
            ranges_add(functions, all[i + 1].low, all[i + 1].high, 0);
    }
}

void cancellation_find(const struct elf_file *libc, struct ranges *functions)
{
    static const char innermost_code[] = ARCH_CANCELLATION_CODE;
    struct elf_section text;
    const unsigned char *code =
        elf_section_named(libc, ".text", &text)
            ? memmem(text.bytes, text.header.sh_size, innermost_code, sizeof innermost_code - 1)
            : NULL;
    if (code == NULL)
        return;
    struct ranges extents = {0};
    extents_read(libc, &extents);
    const struct address_range *innermost =
        ranges_find(&extents, text.header.sh_addr + (code - text.bytes), NULL);
    if (innermost != NULL) {
        ranges_add(functions, innermost->low, innermost->high, 0);
        add_callers(&text, &extents, innermost->low, functions);
    }
    ranges_free(&extents);
    ranges_seal(functions);
}
