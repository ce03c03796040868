/* Go's tables: finding them in a file, and reading names, lines and unwind rules. */
#include <string.h>

#include "base/memory.h"
#include "fuzz/fuzz.h"
#include "symbols/go/go_rules.h"

static void check_text(const struct elf_file *file, struct go_text text)
{
    if (text.size > 0 &&
        (text.data < file->image || text.data + text.size >= file->image + file->size ||
         strlen(text.data) != text.size))
        abort();
}

static void look_up(const struct elf_file *file, const struct go_tables *tables, uint64_t address)
{
    struct go_frame frames[GO_DEEPEST_INLINING];
    for (size_t count = go_lookup(tables, address, frames); count-- > 0;) {
        check_text(file, frames[count].name);
        check_text(file, frames[count].file);
        if (frames[count].name.size == 0 || frames[count].line < 0)
            abort();
    }
    struct cfi_frame frame;
    if (go_find_rules(tables, address, &frame) && frame.row.cfa.value <= 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf_file *file = size ? elf_file_adopt(memcpy(xmalloc(size), data, size), size) : NULL;
    if (file == NULL)
        return 0;
    struct go_tables tables;
    go_tables_find(file, &tables);
    for (uint64_t i = 0; i < tables.function_count && i < 8; i++) {
        struct go_function function;
        if (go_function_at(&tables, i, &function))
            for (uint64_t offset = 0; offset < 64; offset += 7)
                look_up(file, &tables, function.start + offset);
    }
    elf_file_close(file);
    return 0;
}
