/* How well an ELF module can be named, and what the user can do about it. */
#include <errno.h>
#include <string.h>

#include "symbols/elf/debuginfod.h"
#include "symbols/elf/locate.h"
#include "symbols/elf_module/private.h"

static bool has_go_code(struct elf_module *module)
{
    return elf_module_go_tables(module)->function_count > 0;
}

/* Code from a C compiler brings .eh_frame, which Go's own has no use for. */
static bool is_all_go(struct elf_module *module)
{
    return has_go_code(module) &&
           !elf_next_segment(module->file, PT_GNU_EH_FRAME, &(size_t){0}, &(GElf_Phdr){0}) &&
           !elf_section_named(module->file, ".eh_frame", &(struct elf_section){0});
}

static enum symbol_quality judge_quality(struct elf_module *module)
{
    elf_module_check_files(module);
    elf_module_seek_debug_files(module);
    enum symbol_quality quality = module->file ? SYMBOLS_EXPORTS : SYMBOLS_NO_FILE;
    if (is_all_go(module) || (elf_module_dwarf_file(module) != NULL && !module->has_broken_dwarf &&
                              !module->lacked_memory))
        quality = SYMBOLS_LINES;
    else if (elf_has_symbol_table(module->file) || elf_has_symbol_table(module->debug_file) ||
             elf_has_symbol_table(module->mini_debug_file))
        quality = SYMBOLS_FUNCTIONS;
    return quality;
}

enum symbol_quality elf_module_quality(struct symbol_module *base)
{
    struct elf_module *module = elf_module_of(base);
    elf_module_lock(module);
    if (module->released.path == NULL || module->quality == SYMBOLS_NO_FILE)
        module->quality = judge_quality(module);
    enum symbol_quality quality = module->quality;
    elf_module_unlock(module);
    return quality;
}

void elf_module_put_loss(const struct symbol_module *base, struct buffer *out)
{
    const struct elf_module *module = elf_module_of(base);
    if (module->cause == ERROR_OTHER_BUILD)
        buffer_puts(out, "the file there is another build");
    else if (module->cause == EINPROGRESS)
        buffer_puts(out, "its file system does not answer");
    else
        buffer_printf(out, "cannot read it (%s)", strerror(module->cause));
    buffer_puts(out, "; put a copy of the profiled one in a folder of SONDE_SYMBOL_PATH");
}

static void put_remedy(const struct elf_module *module, struct buffer *out)
{
    if (!locate_is_system_file(module->path)) {
        buffer_puts(out, "build it with -g and do not strip it, or put its debug file in a folder "
                         "of SONDE_SYMBOL_PATH");
        return;
    }
    const char *trouble = debuginfod_trouble();
    buffer_puts(out, "install the matching debug symbols (-dbgsym or -debuginfo)");
    if (trouble != NULL)
        buffer_printf(out, "; %s", trouble);
    else
        buffer_puts(out, ", or set DEBUGINFOD_URLS to your distribution's server");
}

void elf_module_advise(struct symbol_module *base, struct buffer *out)
{
    struct elf_module *module = elf_module_of(base);
    enum symbol_quality quality = elf_module_quality(base);
    if (quality == SYMBOLS_LINES)
        return;
    elf_module_lock(module);
    if (locate_is_vdso(module->path)) {
        buffer_puts(out, "the kernel's vDSO names only its entry points");
    } else if (quality == SYMBOLS_NO_FILE) {
        elf_module_put_loss(base, out);
    } else if (module->lacked_memory) {
        buffer_puts(out, "there was no room to read its source lines; raise memory-limit");
    } else if (module->has_broken_dwarf) {
        buffer_puts(out, "its debug information is damaged, or the part that dwz split off is "
                         "missing; put that in a folder of SONDE_SYMBOL_PATH");
    } else {
        if (has_go_code(module))
            buffer_puts(out, "outside its Go code, ");
        buffer_puts(out, quality == SYMBOLS_EXPORTS ? "only exported functions have names; "
                                                    : "no source lines or inlined calls; ");
        put_remedy(module, out);
    }
    elf_module_unlock(module);
}
