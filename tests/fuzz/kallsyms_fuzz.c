/* The kernel's list of symbols. */
#include "base/memory.h"
#include "fuzz/fuzz.h"
#include "symbols/kernel/kernel_module.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *list = size > 0 ? fmemopen((void *)data, size, "r") : NULL;
    struct symbol_module *module = kernel_module_create(list);
    for (uint64_t offset = 0; offset < 0x400; offset += 0x3f) {
        uint64_t address = kernel_module_address(module, UINT64_C(0xffffffff81000000) + offset);
        struct symbol_chain chain = symbol_lookup(module, address);
        if (address >= KERNEL_MODULE_SIZE || chain.is_named != (address != KERNEL_UNNAMED) ||
            chain.frames->name[0] == '\0')
            abort();
    }
    module->ops->destroy(module);
    if (list != NULL)
        fclose(list);
    return 0;
}
