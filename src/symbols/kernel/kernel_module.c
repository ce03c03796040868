#include "symbols/kernel/kernel_module.h"

#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "base/memory.h"

enum { MOST_SYMBOLS = 4 << 20, LONGEST_LINE = 1024, LARGEST_FUNCTION = 4 << 20 };

struct kernel_symbol {
    uint64_t run_time;
    uint32_t address, size;
    uint32_t name;  /* In `text`; 0 for data, which only ends a function. */
    uint32_t owner; /* In `text`: a loadable module, or "". */
};

/* Fixed once it is made, but for `frames`. */
struct kernel_module {
    struct symbol_module base;
    VEC(struct kernel_symbol) symbols;
    struct buffer text;
    _Atomic(struct symbol_frame *) *frames; /* By symbol; made on first use. */
};

static uint32_t add_text(struct kernel_module *module, const char *text)
{
    size_t place = module->text.size;
    buffer_put(&module->text, text, strlen(text) + 1);
    return (uint32_t)place;
}

static const char *text_at(const struct kernel_module *module, uint32_t place)
{
    return (const char *)module->text.data + place;
}

/* "ffffffffc0a01000 t ext4_bread\t[ext4]" */
static void read_symbols(struct kernel_module *module, FILE *list)
{
    uint32_t owner = add_text(module, "");
    char line[LONGEST_LINE];
    while (module->symbols.count < MOST_SYMBOLS && fgets(line, sizeof line, list) != NULL) {
        char *rest;
        struct kernel_symbol symbol = {.run_time = strtoull(line, &rest, 16)};
        const char *type = strtok_r(rest, " \t\n", &rest);
        const char *name = type ? strtok_r(NULL, " \t\n", &rest) : NULL;
        const char *in = name ? strtok_r(NULL, " \t\n", &rest) : NULL;
        /* Hidden addresses are 0. Generated code is freed and its place used again. */
        if (name == NULL || symbol.run_time == 0 ||
            (in != NULL && (strcmp(in, "[bpf]") == 0 || strncmp(in, "[__builtin", 10) == 0)))
            continue;
        if (strcmp(in ? in : "", text_at(module, owner)) != 0)
            owner = add_text(module, in ? in : "");
        symbol.owner = owner;
        if (strchr("tTwW", type[0]) != NULL && strcmp(name, "_etext") != 0 &&
            strcmp(name, "_einittext") != 0)
            symbol.name = add_text(module, name);
        VEC_PUSH(&module->symbols, symbol);
    }
}

/* Of those at one address the last one counts: a function, with the fewest underscores. */
static int compare_symbols(const void *first, const void *second, void *module)
{
    const struct kernel_symbol *a = first, *b = second;
    if (a->run_time != b->run_time)
        return COMPARE(a->run_time, b->run_time);
    if (a->name == 0 || b->name == 0)
        return COMPARE(a->name, b->name);
    size_t a_marks = strspn(text_at(module, a->name), "_");
    size_t b_marks = strspn(text_at(module, b->name), "_");
    return a_marks != b_marks ? COMPARE(b_marks, a_marks) : COMPARE(a->name, b->name);
}

/* The list has no sizes. A function ends at the next symbol, or if none is near, with its page. */
static void lay_out(struct kernel_module *module)
{
    struct kernel_symbol *symbols = module->symbols.items;
    size_t count = module->symbols.count, kept = 0;
    if (count > 0)
        qsort_r(symbols, count, sizeof *symbols, compare_symbols, module);
    uint32_t address = 0;
    for (size_t i = 0; i < count; i++) {
        struct kernel_symbol symbol = symbols[i];
        uint64_t size = i + 1 < count ? symbols[i + 1].run_time - symbol.run_time : UINT64_MAX;
        if (size > LARGEST_FUNCTION ||
            strcmp(text_at(module, symbols[i + 1].owner), text_at(module, symbol.owner)) != 0)
            size = MIN(size, ARCH_SMALLEST_PAGE - symbol.run_time % ARCH_SMALLEST_PAGE);
        if (symbol.name == 0 || size == 0 || address + size > KERNEL_UNNAMED)
            continue;
        symbol.address = address;
        symbol.size = (uint32_t)size;
        address += symbol.size;
        symbols[kept++] = symbol;
    }
    module->symbols.count = kept;
}

/* NULL if none holds it. */
static const struct kernel_symbol *find_symbol(const struct kernel_module *module, uint64_t place,
                                               bool is_run_time)
{
    size_t low = 0, high = module->symbols.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct kernel_symbol *symbol = &module->symbols.items[middle];
        uint64_t start = is_run_time ? symbol->run_time : symbol->address;
        if (place < start)
            high = middle;
        else if (place - start >= symbol->size)
            low = middle + 1;
        else
            return symbol;
    }
    return NULL;
}

uint64_t kernel_module_address(const struct symbol_module *base, uint64_t run_time)
{
    const struct kernel_symbol *symbol =
        find_symbol((const struct kernel_module *)base, run_time, true);
    return symbol ? symbol->address + (run_time - symbol->run_time) : KERNEL_UNNAMED;
}

/* A compiler's copy, such as "schedule.cold", has its function's name, which follows the frame. */
static const struct symbol_frame *frame_of(struct kernel_module *module,
                                           const struct kernel_symbol *symbol)
{
    _Atomic(struct symbol_frame *) *slot = &module->frames[symbol - module->symbols.items];
    struct symbol_frame *known = *slot;
    if (known != NULL)
        return known;
    const char *text = text_at(module, symbol->name);
    size_t length = 1 + strcspn(text + 1, ".");
    struct symbol_frame *frame = xcalloc(1, sizeof *frame + length + 1);
    *frame = (struct symbol_frame){.name = memcpy(frame + 1, text, length),
                                   .system_name = text,
                                   .file = text_at(module, symbol->owner)};
    if (atomic_compare_exchange_strong(slot, &known, frame))
        return frame;
    free(frame);
    return known;
}

static void lookup(struct symbol_module *base, const uint64_t *addresses, size_t count,
                   struct symbol_chain *chains)
{
    static const struct symbol_frame unnamed = {"[kernel]", "[kernel]", "", 0, 0};
    struct kernel_module *module = (struct kernel_module *)base;
    for (size_t i = 0; i < count; i++) {
        const struct kernel_symbol *symbol = find_symbol(module, addresses[i], false);
        chains[i] =
            (struct symbol_chain){symbol ? frame_of(module, symbol) : &unnamed, 1, symbol != NULL};
    }
}

static const char *lookup_data(__attribute__((unused)) struct symbol_module *base,
                               __attribute__((unused)) uint64_t address)
{
    return NULL;
}

/* The kernel unwinds its own stacks. */
static bool find_rules(__attribute__((unused)) struct symbol_module *base,
                       __attribute__((unused)) uint64_t address,
                       __attribute__((unused)) struct cfi_frame *frame)
{
    return false;
}

static bool find_function(struct symbol_module *base, uint64_t address, uint64_t *start)
{
    const struct kernel_symbol *symbol = find_symbol((struct kernel_module *)base, address, false);
    if (symbol != NULL)
        *start = symbol->address;
    return symbol != NULL;
}

static enum symbol_quality quality(struct symbol_module *base)
{
    return ((struct kernel_module *)base)->symbols.count > 0 ? SYMBOLS_FUNCTIONS : SYMBOLS_EXPORTS;
}

static void advise(struct symbol_module *base, struct buffer *out)
{
    buffer_puts(out, quality(base) == SYMBOLS_FUNCTIONS
                         ? "generated code such as BPF, and modules that were loaded during the "
                           "recording, are shown as [kernel]"
                         : "/proc/kallsyms hides the kernel's addresses, so all of it is shown as "
                           "[kernel]; run with CAP_SYSLOG, and with kernel.kptr_restrict below 2");
}

static bool drop_tables(__attribute__((unused)) struct symbol_module *base)
{
    return true;
}

static void close_idle(__attribute__((unused)) struct symbol_module *base,
                       __attribute__((unused)) struct idle_allowance *allowance)
{
}

static void destroy(struct symbol_module *base)
{
    struct kernel_module *module = (struct kernel_module *)base;
    for (size_t i = 0; i < module->symbols.count; i++)
        free(module->frames[i]);
    free((void *)module->frames);
    VEC_FREE(&module->symbols);
    buffer_free(&module->text);
    free(module);
}

struct symbol_module *kernel_module_create(FILE *list)
{
    static const struct symbol_module_ops ops = {
        .lookup = lookup,
        .lookup_data = lookup_data,
        .find_rules = find_rules,
        .find_function = find_function,
        .quality = quality,
        .advise = advise,
        .drop_tables = drop_tables,
        .close_idle = close_idle,
        .destroy = destroy,
    };
    struct kernel_module *module = xcalloc(1, sizeof *module);
    module->base.ops = &ops;
    module->base.path = KERNEL_MODULE_PATH;
    module->base.build_id = "";
    module->base.is_open = true;
    if (list != NULL)
        read_symbols(module, list);
    lay_out(module);
    module->frames = xcalloc(module->symbols.count + 1, sizeof *module->frames);
    return &module->base;
}

size_t kernel_module_bytes(const struct symbol_module *base)
{
    const struct kernel_module *module = (const struct kernel_module *)base;
    return module->text.size +
           module->symbols.count * (sizeof *module->symbols.items + sizeof *module->frames);
}
