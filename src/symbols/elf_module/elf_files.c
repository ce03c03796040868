#include "symbols/elf_module/elf_files.h"

#include "symbols/elf/locate.h"
#include "symbols/elf_module/private.h"

bool elf_module_read_files(struct symbol_module *base, bool asks_servers,
                           void (*read)(void *context, const struct elf_files *files),
                           void *context)
{
    struct elf_module *module = elf_module_of(base);
    if (module == NULL)
        return false;
    elf_module_lock(module);
    elf_module_check_files(module);
    struct elf_files files = {{module->file}, module->file != NULL};
    struct elf_file *found = NULL;
    if (module->file != NULL && !elf_has_symbol_table(module->file)) {
        char *path = NULL;
        if (module->debug_file == NULL)
            found = locate_debug_file(module->path, module->build_id, module->file, asks_servers,
                                      &path);
        free(path);
        files.all[1] = found != NULL ? found : module->debug_file;
        files.count += files.all[1] != NULL;
    }
    if (files.count > 0)
        read(context, &files);
    bool is_sound = files.count > 0 && elf_file_is_intact(found) && elf_module_check_files(module);
    elf_file_close(found);
    elf_file_evict(module->file);
    elf_module_unlock(module);
    return is_sound;
}
