#include "inspect/allocator_plan.h"

#include <stdio.h>
#include <string.h>

#include "arch/disassembly.h"
#include "arch/patch_plan.h"
#include "base/text.h"
#include "base/thread.h"
#include "symbols/disassemble.h"
#include "symbols/elf/extents.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/elf_module/elf_module.h"

enum { MAX_NAME = 256 };

/* An entry, or a function that only the allocator should call. */
struct watched_function {
    struct arch_code code;
    const char *name;
    bool is_entry;
    struct entry_kind kind;
    enum slow_path path;
    uint64_t entered;
};

struct planner {
    struct allocator_plan *plan;
    bool others_run, is_attaching;
    uint32_t outcome;
    const struct elf_files *files;
    struct allocator_identity identity;
    VEC(struct arch_code) segments;
    struct ranges functions; /* Each value is its name. */
    struct ranges extents;   /* Read when first needed. */
    VEC(struct watched_function) watched;
    struct ranges watched_starts; /* Each value is an index of those. */
    bool has_own_free;
    struct instruction_decoder *decoder;
    VEC(uint64_t) relays;
    VEC(struct wire_entry) entries;
    VEC(struct arch_patch) patches;
};

static void find_segments(struct planner *planner)
{
    const struct elf_file *file = planner->files->all[0];
    GElf_Ehdr header;
    GElf_Phdr segment;
    if (gelf_getehdr(file->elf, &header) == NULL || header.e_machine != ARCH_ELF_MACHINE)
        return;
    for (size_t cursor = 0; elf_next_segment(file, PT_LOAD, &cursor, &segment);)
        if (segment.p_flags == (PF_R | PF_X) && segment.p_offset <= file->size &&
            segment.p_filesz <= file->size - segment.p_offset)
            VEC_PUSH(&planner->segments, {(const uint8_t *)file->image + segment.p_offset,
                                          segment.p_vaddr, segment.p_filesz});
}

/* Empty unless it is all code. */
static struct arch_code code_at(const struct planner *planner, uint64_t address, uint64_t size)
{
    VEC_EACH (segment, &planner->segments)
        if (address - segment->address < segment->size &&
            size <= segment->size - (address - segment->address))
            return (struct arch_code){segment->bytes + (address - segment->address), address, size};
    return (struct arch_code){.address = address};
}

/* The name without a compiler's suffix or a version. Returns what was cut off. */
static const char *split_name(const char *name, char base[static MAX_NAME])
{
    size_t length = strcspn(name, ".@");
    size_t kept = length < MAX_NAME ? length : MAX_NAME - 1;
    memcpy(base, name, kept);
    base[kept] = '\0';
    return name + length;
}

/* No block is missed without these. */
static bool is_optional(enum entry_role role)
{
    return role == ENTRY_STARTS_THREAD || role == ENTRY_MEASURES;
}

static bool frees(enum entry_role role)
{
    return role != ENTRY_ALLOCATES && role != ENTRY_COPIES_TEXT && !is_optional(role);
}

static bool is_own_free(const char *name)
{
    return strstr(name, "dallocx") != NULL ||
           text_is_one_of(name,
                          (const char *[]){"mi_free", "tc_free", "TCMallocInternalFree", NULL});
}

static void add_function(struct planner *planner, const struct elf_symbol *symbol)
{
    const GElf_Sym *entry = &symbol->entry;
    ranges_add(&planner->functions, entry->st_value, entry->st_value + entry->st_size,
               (size_t)symbol->name);
    char name[MAX_NAME];
    const char *suffix = split_name(symbol->name, name);
    if (strstr(suffix, ".cold") != NULL)
        return;
    struct watched_function function = {code_at(planner, entry->st_value, entry->st_size),
                                        .name = symbol->name};
    function.is_entry = allocator_entry_kind(&planner->identity, name, &function.kind);
    planner->has_own_free |= function.is_entry && is_own_free(name);
    if (!function.is_entry)
        function.path = allocator_slow_path(&planner->identity, name);
    /* A compiler's copy may take other arguments, or be only the rest of an inlined function. */
    if (function.is_entry && (strstr(suffix, ".part") || strstr(suffix, ".constprop") ||
                              strstr(suffix, ".isra") || strstr(suffix, ".specialized") ||
                              strstr(suffix, ".argelim") || strstr(suffix, ".argprom"))) {
        function.is_entry = false;
        enum entry_role role = function.kind.entry.role;
        if (!is_optional(role))
            function.path = frees(role) ? SLOW_PATH_FREES : SLOW_PATH_ALLOCATES;
    }
    if (function.is_entry || function.path != SLOW_PATH_NONE)
        VEC_PUSH(&planner->watched, function);
}

/* Of aliases, an entry comes first, and then the one that takes most arguments. */
static int compare_watched(const void *first, const void *second)
{
    const struct watched_function *a = first, *b = second;
    return a->code.address != b->code.address ? COMPARE(a->code.address, b->code.address)
           : a->is_entry != b->is_entry       ? COMPARE(b->is_entry, a->is_entry)
                                              : COMPARE(b->kind.arity, a->kind.arity);
}

static void read_functions(struct planner *planner)
{
    for (size_t i = 0; i < 2 * planner->files->count; i++) {
        struct symbol_reader reader;
        struct elf_symbol symbol;
        if (!symbol_reader_open(&reader, planner->files->all[i / 2],
                                i % 2 ? SHT_SYMTAB : SHT_DYNSYM))
            continue;
        for (size_t index = 1; symbol_reader_get(&reader, index, &symbol); index++)
            if (GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC &&
                symbol.entry.st_shndx != SHN_UNDEF)
                add_function(planner, &symbol);
        if (planner->identity.family == ALLOCATOR_GLIBC)
            break; /* It exports all its entries. */
    }
    ranges_seal(&planner->functions);
    VEC_SORT(&planner->watched, compare_watched);
    uint64_t last = UINT64_MAX;
    VEC_REMOVE_IF(function, &planner->watched,
                  function->code.address == last || (last = function->code.address, false));
    VEC_EACH (function, &planner->watched)
        ranges_add(&planner->watched_starts, function->code.address,
                   function->code.address + ARCH_PATCH_REACH,
                   (size_t)(function - planner->watched.items));
    ranges_seal(&planner->watched_starts);
}

static void note_gap(struct planner *planner, bool is_of_frees, const char *culprit)
{
    enum plan_outcome gap = is_of_frees ? PLAN_MISSES_FREES : PLAN_MISSES_BLOCKS;
    if (!(planner->outcome & (gap | PLAN_MISSES_FREES)))
        snprintf(planner->plan->culprit, sizeof planner->plan->culprit, "%s", culprit);
    planner->outcome |= gap;
}

static bool starts_instruction(const struct planner *planner, const struct address_range *function,
                               uint64_t address)
{
    struct arch_code code = code_at(planner, function->low, function->high - function->low);
    size_t at = 0;
    while (at < code.size && code.address + at < address)
        at += arch_decode(code.bytes + at, code.size - at).size;
    return code.address + at == address;
}

static bool is_allocators(const struct planner *planner, uint64_t address)
{
    for (const struct address_range *alias = NULL;
         (alias = ranges_find(&planner->functions, address, alias)) != NULL;) {
        char name[MAX_NAME];
        split_name((const char *)alias->value, name);
        if (allocator_entry_kind(&planner->identity, name, &(struct entry_kind){0}) ||
            allocator_owns(&planner->identity, name))
            return true;
    }
    return false;
}

static void on_branch(void *context, uint64_t from, uint64_t to)
{
    struct planner *planner = context;
    for (const struct address_range *start = NULL;
         (start = ranges_find(&planner->watched_starts, to, start)) != NULL;) {
        struct watched_function *target = &planner->watched.items[start->value];
        uint64_t offset = to - target->code.address;
        if (target->is_entry ? offset == 0 || offset >= target->code.size : offset != 0)
            continue;
        const struct address_range *caller = ranges_find(&planner->functions, from, NULL);
        if (caller != NULL && !starts_instruction(planner, caller, from))
            continue;
        if (target->is_entry)
            target->entered |= UINT64_C(1) << offset;
        else if (caller != NULL && !is_allocators(planner, from))
            note_gap(planner, target->path == SLOW_PATH_FREES, (const char *)caller->value);
    }
}

/* Finds what jumps into an entry's first bytes, and the entries that were inlined. */
static void follow_branches(struct planner *planner)
{
    const struct watched_function *first = planner->watched.items;
    uint64_t high = first[planner->watched.count - 1].code.address + ARCH_PATCH_REACH;
    VEC_EACH (segment, &planner->segments)
        arch_find_branches(*segment, first->code.address, high, on_branch, planner);
}

static bool is_taken(const struct planner *planner, uint64_t address)
{
    VEC_EACH (relay, &planner->relays)
        if (address + ARCH_JUMP_SIZE > *relay && address < *relay + ARCH_JUMP_SIZE)
            return true;
    return false;
}

static bool is_padding(struct arch_code code)
{
    size_t at = 0;
    for (struct arch_instruction next; at < code.size; at += next.size)
        if ((next = arch_decode(code.bytes + at, code.size - at)).flow != FLOW_PADDING)
            return false;
    return code.size > 0;
}

/* A free place from `low` to `high` in bytes that never run; or 0. */
static uint64_t place_in(const struct planner *planner, uint64_t start, uint64_t end, uint64_t low,
                         uint64_t high)
{
    if (end < start + ARCH_JUMP_SIZE || !is_padding(code_at(planner, start, end - start)))
        return 0;
    for (uint64_t at = start > low ? start : low; at <= high && at + ARCH_JUMP_SIZE <= end; at++)
        if (!is_taken(planner, at))
            return at;
    return 0;
}

static bool branches_into(struct arch_code function, uint64_t start, uint64_t end)
{
    for (size_t at = 0; at < function.size;) {
        struct arch_instruction next = arch_decode(function.bytes + at, function.size - at);
        at += next.size;
        if (next.distance != 0 && function.address + at + next.distance - start < end - start)
            return true;
    }
    return false;
}

/* What aligns a label that follows a jump or a return. */
static uint64_t place_within(const struct planner *planner, struct arch_code function, uint64_t low,
                             uint64_t high)
{
    uint64_t start = 0, found = 0;
    for (size_t at = 0; at < function.size && found == 0;) {
        struct arch_instruction next = arch_decode(function.bytes + at, function.size - at);
        uint64_t address = function.address + at;
        at += next.size;
        if (next.flow == FLOW_PADDING)
            continue;
        if (start != 0 && address % sizeof address == 0)
            found = place_in(planner, start, address, low, high);
        if (found != 0 && branches_into(function, start, address))
            found = 0;
        start = next.flow == FLOW_END || next.flow == FLOW_JUMP ? function.address + at : 0;
    }
    return found;
}

/* The unwind tables say where functions are, also in a stripped file. musl has only symbols. */
static uint64_t take_padding(void *context, uint64_t low, uint64_t high, uint8_t *copy)
{
    struct planner *planner = context;
    if (planner->extents.sorted.count == 0)
        extents_read(planner->files->all[0], &planner->extents);
    const struct ranges *known =
        ranges_find(&planner->extents, low + (high - low) / 2, NULL) != NULL ? &planner->extents
                                                                             : &planner->functions;
    const struct address_range *all = known->sorted.items;
    size_t count = known->sorted.count;
    size_t first = ranges_count_starting_by(known, low);
    first -= first > 0;
    uint64_t found = 0;
    for (size_t i = first; found == 0 && i + 1 < count && all[i].low <= high; i++)
        found = place_in(planner, all[i].reach, all[i + 1].low, low, high);
    for (size_t i = first; found == 0 && i < count && all[i].low <= high; i++)
        found = place_within(planner, code_at(planner, all[i].low, all[i].high - all[i].low), low,
                             high);
    if (found != 0) {
        VEC_PUSH(&planner->relays, found);
        memcpy(copy, code_at(planner, found, ARCH_JUMP_SIZE).bytes, ARCH_JUMP_SIZE);
    }
    return found;
}

static const struct cs_insn *decode(void *context, struct arch_code code)
{
    return decoder_read(((struct planner *)context)->decoder, code.bytes, code.size, code.address);
}

static uint64_t find_helper(const struct planner *planner, const char *name)
{
    const char *prefix = planner->identity.prefix;
    VEC_EACH (function, &planner->functions.sorted) {
        const char *text = (const char *)function->value;
        if (strcmp(text, name) == 0 ||
            (text_starts_with(text, prefix) && strcmp(text + strlen(prefix), name) == 0))
            return function->low;
    }
    return 0;
}

/* Such a function needs no hook of its own. */
static bool leads_to_entry(const struct planner *planner, const struct watched_function *function)
{
    uint64_t target = arch_thunk_target(function->code);
    const struct address_range *start = ranges_find(&planner->watched_starts, target, NULL);
    const struct watched_function *next = start ? &planner->watched.items[start->value] : function;
    return next != function && next->code.address == target && next->is_entry &&
           function->kind.helper == NULL &&
           frees(next->kind.entry.role) == frees(function->kind.entry.role);
}

static void plan_entry(struct planner *planner, const struct watched_function *function)
{
    struct wire_entry entry = function->kind.entry;
    bool is_quick = !entry.hides_inner && entry.role != ENTRY_RESIZES_IN_PLACE &&
                    (entry.result < 0 || entry.result != entry.block);
    struct arch_patch_request request = {.function = function->code,
                                         .entered = function->entered,
                                         .others_run = planner->others_run,
                                         .block = is_quick ? entry.block : -1,
                                         .size = is_quick ? entry.size : -1,
                                         .count = entry.count,
                                         .arity = function->kind.arity,
                                         .filter_shift = WIRE_FILTER_SHIFT,
                                         .filter_mask = WIRE_FILTER_SIZE - 1,
                                         .context = planner,
                                         .decode = decode,
                                         .take_padding = take_padding};
    struct arch_patch patch;
    if (function->kind.helper != NULL)
        entry.helper = find_helper(planner, function->kind.helper);
    if (arch_plan_patch(&request, &patch)) {
        VEC_PUSH(&planner->entries, entry);
        VEC_PUSH(&planner->patches, patch);
    } else if (!is_optional(entry.role)) {
        note_gap(planner, frees(entry.role), function->name);
    }
}

static void plan_entries(struct planner *planner)
{
    /* Capstone sets up its tables without a lock. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    LOCK_UNTIL_RETURN(&lock);
    if ((planner->decoder = decoder_open()) == NULL) {
        planner->outcome |= PLAN_NO_DECODER;
        return;
    }
    bool has_free = false;
    VEC_EACH (function, &planner->watched) {
        has_free |= function->is_entry && function->kind.entry.role == ENTRY_FREES;
        /* Attaching points every caller at the wrapper of that one. */
        bool is_spared = planner->is_attaching && function->kind.entry.role == ENTRY_STARTS_THREAD;
        if (function->is_entry && !is_spared && !leads_to_entry(planner, function))
            plan_entry(planner, function);
    }
    if (!has_free)
        note_gap(planner, true, "");
    decoder_close(planner->decoder);
}

/* A program can free by calls that have no name here, or that are inlined. Only a library of
 * unknown make is taken at its word, since its callers are outside it. */
static void judge_names(struct planner *planner)
{
    const struct elf_files *files = planner->files;
    enum allocator_family family = planner->identity.family;
    bool is_program = elf_next_segment(files->all[0], PT_INTERP, &(size_t){0}, &(GElf_Phdr){0});
    if (family == ALLOCATOR_GLIBC || (family == ALLOCATOR_OTHER && !is_program))
        return;
    if (!elf_has_symbol_table(files->all[files->count - 1]) && !planner->has_own_free &&
        !(family == ALLOCATOR_NONE && planner->identity.has_python))
        planner->outcome |= PLAN_STRIPPED;
    if (family == ALLOCATOR_OTHER || (family != ALLOCATOR_NONE && planner->outcome & PLAN_STRIPPED))
        note_gap(planner, true, "");
}

/* Some programs define a few of an allocator's names as stubs. */
static bool allocates(const struct planner *planner)
{
    VEC_EACH (function, &planner->watched)
        if (function->path == SLOW_PATH_ALLOCATES ||
            (function->is_entry && function->kind.entry.role == ENTRY_ALLOCATES))
            return true;
    return false;
}

static void plan_files(void *context, const struct elf_files *files)
{
    struct planner *planner = context;
    planner->files = files;
    if (planner->is_attaching && !allocator_may_be_in(files->all[0]))
        return;
    planner->identity = allocator_identify_in(files);
    if (planner->identity.has_sanitizer)
        return;
    planner->outcome = PLAN_EXAMINED;
    if (planner->identity.family != ALLOCATOR_NONE) {
        find_segments(planner);
        read_functions(planner);
    }
    if (!allocates(planner))
        planner->identity.family = ALLOCATOR_NONE;
    judge_names(planner);
    if (planner->identity.family != ALLOCATOR_NONE) {
        planner->outcome |= PLAN_FOUND;
        follow_branches(planner);
        plan_entries(planner);
    }
}

static void write_plan(struct planner *planner, struct buffer *out)
{
    size_t each = sizeof(struct wire_entry) + sizeof(struct arch_patch);
    size_t most = WIRE_PLAN_AREA_SIZE / 4 * 3 / each, count = planner->entries.count;
    if (count > most) {
        count = most;
        note_gap(planner, true, "");
    }
    struct wire_plan head = {.size = (uint32_t)(sizeof head + count * each),
                             .count = (uint32_t)count,
                             .outcome = planner->outcome,
                             .others_run = planner->others_run};
    buffer_put(out, &head, sizeof head);
    if (count > 0) {
        buffer_put(out, planner->entries.items, count * sizeof(struct wire_entry));
        buffer_put(out, planner->patches.items, count * sizeof(struct arch_patch));
    }
}

static bool make(struct symbol_module *module, struct planner planner)
{
    /* The program is waiting, so a server is asked only if there is an allocator to be found. */
    const char *servers = getenv("DEBUGINFOD_URLS");
    bool asks_servers = servers != NULL && *servers != '\0' &&
                        elf_module_linkage(module).allocator != NULL &&
                        !text_starts_with(basename(module->path), "libc.so");
    bool is_read = elf_module_read_files(module, asks_servers, plan_files, &planner);
    if (!is_read)
        planner.outcome = planner.entries.count = 0;
    write_plan(&planner, &planner.plan->bytes);
    VEC_FREE(&planner.segments);
    ranges_free(&planner.functions);
    ranges_free(&planner.extents);
    VEC_FREE(&planner.watched);
    ranges_free(&planner.watched_starts);
    VEC_FREE(&planner.relays);
    VEC_FREE(&planner.entries);
    VEC_FREE(&planner.patches);
    return is_read;
}

bool allocator_plan_make(struct symbol_module *module, bool others_run, struct allocator_plan *plan)
{
    return make(module, (struct planner){.plan = plan, .others_run = others_run});
}

void allocator_plan_process(struct symbolizer *symbolizer, pid_t pid, const struct proc_map *map,
                            bool may_make_code, struct buffer *area)
{
    struct wire_plan end = {0};
    buffer_put(area, &(struct wire_plan_area){0}, sizeof(struct wire_plan_area));
    const struct proc_mapping *last = NULL;
    VEC_EACH (mapping, &map->mappings) {
        if (!mapping->is_executable || mapping->inode == 0 ||
            proc_map_file_start(map, mapping) == last)
            continue;
        last = proc_map_file_start(map, mapping);
        struct symbol_source source = {mapping->path, .pid = pid, .mapped_at = mapping->start};
        struct allocator_plan plan = {0};
        make(symbolizer_open(symbolizer, &source),
             (struct planner){.plan = &plan, .others_run = true, .is_attaching = true});
        struct wire_plan *head = (struct wire_plan *)plan.bytes.data;
        bool fits = area->size + head->size + 64 * sizeof end <= WIRE_PLAN_AREA_SIZE;
        if (head->count > 0 && !(may_make_code && fits))
            *head = (struct wire_plan){sizeof *head, .outcome = head->outcome | PLAN_FORBIDDEN};
        head->address = mapping->start;
        if (head->outcome != 0 && area->size + head->size + sizeof end <= WIRE_PLAN_AREA_SIZE)
            buffer_put(area, head, head->size);
        buffer_free(&plan.bytes);
    }
    buffer_put(area, &end, sizeof end);
}
