#include "symbols/elf/cancellation.h"

#include <string.h>

#include "symbols/elf/extents.h"

enum { CALL = 0xe8, CALL_SIZE = 5, MOST_CALLERS = 4 };

/* The end of __syscall_cancel_arch, which is written in assembly:
 * mov 8(%rsp),%r8; mov 16(%rsp),%r9; mov %r11,8(%rsp); syscall */
static const char innermost_code[] =
    "\x4c\x8b\x44\x24\x08\x4c\x8b\x4c\x24\x10\x4c\x89\x5c\x24\x08\x0f\x05";

static bool calls(const struct elf_section *text, const struct range *function, uint64_t target)
{
    uint64_t base = text->header.sh_addr;
    if (function->low < base || function->high - base > text->header.sh_size)
        return false;
    const unsigned char *end = text->bytes + (function->high - base);
    for (const unsigned char *at = text->bytes + (function->low - base);
         end - at >= CALL_SIZE && (at = memchr(at, CALL, end - at - CALL_SIZE + 1)) != NULL; at++) {
        int32_t distance;
        memcpy(&distance, at + 1, sizeof distance);
        if (base + (at - text->bytes) + CALL_SIZE + distance == target)
            return true;
    }
    return false;
}

static void add_callers(const struct elf_section *text, const struct ranges *extents,
                        uint64_t innermost, struct ranges *functions)
{
    const struct range *all = extents->sorted.items;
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
    struct elf_section text;
    const unsigned char *code =
        elf_section_named(libc, ".text", &text)
            ? memmem(text.bytes, text.header.sh_size, innermost_code, sizeof innermost_code - 1)
            : NULL;
    if (code == NULL)
        return;
    struct ranges extents = {0};
    extents_read(libc, &extents);
    const struct range *innermost =
        ranges_find(&extents, text.header.sh_addr + (code - text.bytes), NULL);
    if (innermost != NULL) {
        ranges_add(functions, innermost->low, innermost->high, 0);
        add_callers(&text, &extents, innermost->low, functions);
    }
    ranges_free(&extents);
    ranges_seal(functions);
}
