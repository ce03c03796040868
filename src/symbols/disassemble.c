#include "symbols/disassemble.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "arch/disassembly.h"
#include "profile/code_kind.h"
#include "symbols/elf/locate.h"
#include "symbols/elf_module/elf_module.h"
#include "symbols/kernel/kernel_module.h"

#define SPELL(number) #number
#define VERSIONED(name, number) name SPELL(number)

/* Its structs change with each major version, so only that of the headers will do. */
#define LIBRARY VERSIONED("libcapstone.so.", CS_API_MAJOR)

static struct {
    __typeof__(cs_open) *open;
    __typeof__(cs_option) *option;
    __typeof__(cs_malloc) *malloc;
    __typeof__(cs_disasm_iter) *disasm_iter;
    __typeof__(cs_free) *free;
    __typeof__(cs_close) *close;
} capstone;

#define LOAD(library, name) ((capstone.name = dlsym(library, "cs_" #name)) != NULL)

bool disassemble_load(struct error *err)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    return (library != NULL && LOAD(library, open) && LOAD(library, option) &&
            LOAD(library, malloc) && LOAD(library, disasm_iter) && LOAD(library, free) &&
            LOAD(library, close)) ||
           error_set(err, "cannot load " LIBRARY "; install it (Debian: libcapstone%d)",
                     CS_API_MAJOR);
}

static bool open_capstone(const struct arch_instruction_set *set, csh *handle)
{
    return capstone.open((cs_arch)set->capstone, (cs_mode)set->capstone_mode, handle) == CS_ERR_OK;
}

struct instruction_decoder {
    csh handle;
    cs_insn *instruction;
};

struct instruction_decoder *decoder_open(void)
{
    csh handle;
    if (!disassemble_load(&(struct error){0}) || !open_capstone(&ARCH_INSTRUCTIONS, &handle))
        return NULL;
    capstone.option(handle, CS_OPT_DETAIL, CS_OPT_ON);
    struct instruction_decoder *decoder = xmalloc(sizeof *decoder);
    *decoder = (struct instruction_decoder){handle, allocated(capstone.malloc(handle))};
    return decoder;
}

void decoder_close(struct instruction_decoder *decoder)
{
    capstone.free(decoder->instruction, 1);
    capstone.close(&decoder->handle);
    free(decoder);
}

const struct cs_insn *decoder_read(struct instruction_decoder *decoder, const uint8_t *code,
                                   size_t size, uint64_t address)
{
    return capstone.disasm_iter(decoder->handle, &code, &size, &address, decoder->instruction)
               ? decoder->instruction
               : NULL;
}

struct symbol_module *disassemble_open(const struct profile *profile, uint32_t mapping,
                                       const char *binary, uint64_t *bias, struct error *err)
{
    const struct profile_mapping *place = &profile->mappings.items[mapping];
    const char *path = profile_text(profile, place->file);
    const char *build_id = profile_text(profile, place->build_id);
    struct elf_file *file = NULL;
    if (binary != NULL && (mapping == 0 || *build_id != '\0'))
        file = locate_object(&(struct symbol_source){.path = binary, .build_id = build_id}, -1);
    struct symbol_source source = {.path = path, .build_id = build_id};
    if (profile->time_ns > 0)
        source.loaded_ns = profile_value_sum(profile->time_ns, profile->duration_ns);
    if (file == NULL)
        file = locate_object(&source, -1);
    int cause = errno;
    if (file == NULL)
        file = locate_in_folders(getenv("SONDE_SYMBOL_PATH"), path, build_id);
    if (file == NULL)
        file = locate_in_folders(getenv("PPROF_BINARY_PATH"), path, build_id);
    struct symbol_module *module = elf_module_create(NULL, path, build_id, file, cause);
    if (elf_module_find_bias(module, place->start, place->limit, place->offset, bias))
        return module;
    struct buffer why = {0};
    if (strcmp(path, KERNEL_MODULE_PATH) == 0)
        buffer_puts(&why, "the kernel's code is not read");
    else if (code_kind_of_file(path) >= CODE_PYTHON)
        buffer_puts(&why, "only the names of a runtime's frames are kept");
    else if (module->is_open)
        buffer_puts(&why, "its code is not where the profile says");
    else
        elf_module_put_loss(module, &why);
    error_set(err, "no code for %s: %s", path, buffer_text(&why));
    buffer_free(&why);
    module->ops->destroy(module);
    return NULL;
}

static const char *name_target(struct symbol_module *module, const struct arch_instruction_set *set,
                               const cs_insn *decoded, uint64_t start, uint64_t end)
{
    struct arch_instruction plain = set->decode(decoded->bytes, decoded->size);
    uint64_t target = decoded->address + decoded->size + (uint64_t)plain.distance;
    /* A distance of 0 is also that of a jump through a pointer. */
    bool is_direct = plain.distance != 0 ||
                     strtoull(decoded->op_str + (*decoded->op_str == '#'), NULL, 16) == target;
    if (plain.flow < FLOW_BRANCH || !is_direct || (target >= start && target < end))
        return NULL;
    struct symbol_chain chain = symbol_lookup(module, target);
    return chain.frames[chain.count - 1].name;
}

static void put_bytes(struct buffer *text, const uint8_t *bytes, size_t size)
{
    buffer_puts(text, ".byte ");
    for (size_t i = 0; i < size; i++)
        buffer_printf(text, "%s0x%02x", i > 0 ? "," : "", bytes[i]);
}

/* Returns whose code it is, or NULL. */
static const struct arch_instruction_set *copy_code(struct symbol_module *module, uint64_t start,
                                                    uint64_t end, struct buffer *code)
{
    const struct arch_instruction_set *const *set = arch_instruction_sets;
    while (*set != NULL && !elf_module_copy_code(module, (*set)->machine, start, end, code))
        set++;
    return *set;
}

bool disassemble(struct symbol_module *module, uint64_t start, uint64_t end, bool is_intel,
                 instruction_list *instructions, struct arena *texts)
{
    struct buffer code = {0};
    csh handle;
    const struct arch_instruction_set *set = copy_code(module, start, end, &code);
    if (set == NULL || !open_capstone(set, &handle)) {
        buffer_free(&code);
        return false;
    }
    capstone.option(handle, CS_OPT_SYNTAX, is_intel ? CS_OPT_SYNTAX_INTEL : CS_OPT_SYNTAX_ATT);
    cs_insn *decoded = capstone.malloc(handle);
    struct buffer text = {0};
    for (size_t at = 0, size; at < code.size; at += size) {
        struct instruction instruction = {.address = start + at};
        const uint8_t *bytes = (const uint8_t *)code.data + at;
        /* What Capstone does not know must not put the next instructions out of step. */
        size = set->new_instruction_size(bytes, code.size - at);
        text.size = 0;
        if (capstone.disasm_iter(handle, &(const uint8_t *){bytes}, &(size_t){code.size - at},
                                 &(uint64_t){instruction.address}, decoded) &&
            (size == 0 || size == decoded->size)) {
            size = decoded->size;
            buffer_printf(&text, "%s%s%s", decoded->mnemonic, *decoded->op_str ? " " : "",
                          decoded->op_str);
            instruction.target = name_target(module, set, decoded, start, end);
        } else {
            size += size == 0;
            put_bytes(&text, bytes, size);
        }
        instruction.text = arena_copy(texts, text.data, text.size);
        instruction.source = symbol_lookup(module, instruction.address);
        VEC_PUSH(instructions, instruction);
    }
    capstone.free(decoded, 1);
    capstone.close(&handle);
    buffer_free(&text);
    buffer_free(&code);
    return true;
}
