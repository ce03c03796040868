#include "symbols/object.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "symbols/debuginfod.h"
#include "symbols/elf/cancellation.h"
#include "symbols/elf/extents.h"
#include "symbols/elf/guard.h"
#include "symbols/elf/inflate.h"
#include "symbols/elf/linkage.h"
#include "symbols/locate.h"

enum { BYTES_PER_UNWIND_RULE = 512 };

struct symbol_object *object_create(struct symbol_budget *budget, const char *path,
                                    const char *build_id, struct elf_file *file, int cause)
{
    struct symbol_object *object = xcalloc(1, sizeof *object);
    object->budget = budget;
    object->path = xstrdup(path);
    snprintf(object->build_id, sizeof object->build_id, "%s", file ? file->build_id : build_id);
    pthread_mutex_init(&object->lock, NULL);
    object_lock(object);
    object_replace_file(object, file, cause);
    object_unlock(object);
    return object;
}

static void forget_answers(struct symbol_object *object)
{
    map_free(&object->chains);
    map_free(&object->stopgap_chains);
    map_free(&object->variables);
    object->has_blind_answers = false;
}

void object_destroy(struct symbol_object *object)
{
    object_replace_file(object, NULL, 0);
    forget_answers(object);
    ranges_free(&object->cancellation);
    arena_free(&object->frames);
    intern_free(&object->text);
    pthread_mutex_destroy(&object->lock);
    free(object->path);
    free(object);
}

void object_lock(struct symbol_object *object)
{
    pthread_mutex_lock(&object->lock);
    object->faults = guard_enter();
}

bool object_try_lock(struct symbol_object *object)
{
    if (pthread_mutex_trylock(&object->lock) != 0)
        return false;
    object->faults = guard_enter();
    return true;
}

static void count_bytes(struct symbol_object *object)
{
    size_t before = object->kept_bytes + object->table_bytes;
    const struct object_tables *tables = &object->tables;
    object->kept_bytes =
        sizeof *object + elf_file_bytes(object->file) + elf_file_bytes(object->mini_debug_file) +
        (object->chains.capacity + object->stopgap_chains.capacity + object->variables.capacity) *
            sizeof(struct map_entry) +
        object->frames.bytes + intern_bytes(&object->text);
    object->table_bytes = ranges_bytes(&tables->extents) + symbol_table_bytes(&tables->functions) +
                          symbol_table_bytes(&tables->variables) +
                          debug_info_bytes(tables->debug_info) +
                          elf_file_bytes(tables->spare_unwind_file) +
                          tables->unwind_rules.count * BYTES_PER_UNWIND_RULE;
    if (object->budget != NULL)
        object->budget->used += object->kept_bytes + object->table_bytes - before;
}

void object_unlock(struct symbol_object *object)
{
    if (object->faults != guard_faults())
        object_check_files(object);
    guard_leave();
    count_bytes(object);
    pthread_mutex_unlock(&object->lock);
}

void object_drop_tables(struct symbol_object *object)
{
    struct object_tables *tables = &object->tables;
    ranges_free(&tables->extents);
    symbol_table_free(&tables->functions);
    symbol_table_free(&tables->variables);
    debug_info_close(tables->debug_info);
    MAP_EACH (rule, &tables->unwind_rules)
        free(rule->pointer);
    map_free(&tables->unwind_rules);
    dwarf_cfi_end(tables->unwind_info);
    dwarf_cfi_end(tables->spare_unwind_info);
    elf_file_close(tables->spare_unwind_file);
    *tables = (struct object_tables){0};
    elf_file_evict(object->file);
    elf_file_evict(object->debug_file);
}

static void forget_debug_files(struct symbol_object *object)
{
    object_drop_tables(object);
    elf_file_close(object->debug_file);
    elf_file_close(object->mini_debug_file);
    free(object->debug_path);
    object->debug_file = object->mini_debug_file = NULL;
    object->debug_path = NULL;
    object->has_sought_debug_file = object->has_broken_dwarf = false;
}

void object_replace_file(struct symbol_object *object, struct elf_file *file, int cause)
{
    forget_debug_files(object);
    elf_file_close(object->file);
    object->file = file;
    object->cause = cause;
    object->was_found = file != NULL;
    object->holds_descriptor = file != NULL && file->fd >= 0;
    if (object->holds_descriptor && object->budget != NULL)
        object->budget->files_opened++;
    free(object->released.path);
    object->released.path = NULL;
    if (file != NULL && object->has_blind_answers)
        forget_answers(object);
    if (file != NULL && !object->has_cancellation &&
        strncmp(basename(object->path), "libc.so", strlen("libc.so")) == 0) {
        cancellation_find(file, &object->cancellation);
        elf_file_evict(file);
        object->has_cancellation = true;
    }
}

void object_release_file(struct symbol_object *object)
{
    /* The path that the process knew may be relative, or in another root. */
    char *link = xasprintf("/proc/self/fd/%d", object->file->fd);
    char *path = realpath(link, NULL);
    free(link);
    struct stat status = object->file->status;
    object_replace_file(object, NULL, ENOENT);
    object->released.path = path ? path : xstrdup(object->path);
    object->released.status = status;
}

/* Takes `file`, which is NULL with errno set if it could not be opened. */
static void renew_file(struct symbol_object *object, struct elf_file *file, struct stat before)
{
    int cause = file == NULL && errno != ENOEXEC ? errno : ERROR_OTHER_BUILD;
    if (file != NULL && elf_file_is_same(file, &before, object->build_id)) {
        object_replace_file(object, file, 0);
        return;
    }
    elf_file_close(file);
    object_replace_file(object, NULL, cause);
}

bool object_check_files(struct symbol_object *object)
{
    if (object->released.path != NULL)
        renew_file(object, elf_file_open(object->released.path), object->released.status);
    bool has_faulted = object->faults != guard_faults();
    bool is_intact = !has_faulted && elf_file_is_intact(object->file);
    if (!is_intact && object->holds_descriptor)
        renew_file(object, elf_file_open_fd(object->file->fd), object->file->status);
    is_intact = is_intact && elf_file_is_intact(object->debug_file) &&
                debug_info_is_intact(object->tables.debug_info);
    if (!is_intact)
        forget_debug_files(object);
    object->faults = guard_faults();
    return is_intact;
}

void object_give_up_files(struct symbol_object *object)
{
    object_replace_file(object, NULL, EIO);
    object->has_sought_debug_file = true;
}

static bool has_symbol_table(const struct elf_file *file)
{
    struct elf_section section;
    return file != NULL && elf_section_of_type(file, SHT_SYMTAB, &section);
}

void object_seek_debug_files(struct symbol_object *object)
{
    const struct elf_file *file = object->file;
    if (object->has_sought_debug_file || (file != NULL && debug_info_present(file)))
        return;
    object->has_sought_debug_file = true;
    object->debug_file =
        locate_debug_file(object->path, object->build_id, file, true, &object->debug_path);
    if (file != NULL && object->debug_file == NULL && !has_symbol_table(file))
        object->mini_debug_file = inflate_mini_debug_info(file);
}

/* Puts the files that may hold symbols in `files`, and returns how many. */
static size_t symbol_files(struct symbol_object *object, const struct elf_file *files[3])
{
    object_seek_debug_files(object);
    const struct elf_file *all[] = {object->file, object->debug_file, object->mini_debug_file};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i] != NULL)
            files[count++] = all[i];
    }
    return count;
}

/* The file with the object's DWARF, or NULL. */
static const struct elf_file *dwarf_source(const struct symbol_object *object)
{
    const struct elf_file *file = object->debug_file ? object->debug_file : object->file;
    return file != NULL && debug_info_present(file) ? file : NULL;
}

void object_load_extents(struct symbol_object *object)
{
    if (!object->tables.has_extents && object->file != NULL)
        extents_read(object->file, &object->tables.extents);
    object->tables.has_extents = true;
}

void object_load_functions(struct symbol_object *object)
{
    struct object_tables *tables = &object->tables;
    if (tables->has_functions)
        return;
    tables->has_functions = true;
    object_load_extents(object);
    const struct elf_file *files[3];
    for (size_t i = 0, count = symbol_files(object, files); i < count; i++)
        symbol_table_add_functions(&tables->functions, files[i], &tables->extents);
    symbol_table_seal(&tables->functions);
}

static bool has_room(struct symbol_object *object, size_t bytes)
{
    count_bytes(object);
    return object->budget == NULL || object->budget->used + bytes <= object->budget->limit;
}

static size_t section_bytes(const struct elf_file *file, GElf_Word type)
{
    struct elf_section section;
    return elf_section_of_type(file, type, &section) ? section.header.sh_size : 0;
}

bool object_affords_symbols(struct symbol_object *object)
{
    /* While they are sorted, tables take up to this many times the size of their sections. */
    enum { PER_SYMBOL_BYTE = 4, PER_UNWIND_BYTE = 2, NEGLIGIBLE = 64 << 10 };
    if (object->tables.has_functions)
        return true;
    size_t bytes = 0;
    const struct elf_file *files[3];
    for (size_t i = 0, count = symbol_files(object, files); i < count; i++)
        bytes += PER_SYMBOL_BYTE *
                 (section_bytes(files[i], SHT_SYMTAB) + section_bytes(files[i], SHT_DYNSYM));
    struct elf_section unwind;
    if (object->file != NULL && elf_section_named(object->file, ".eh_frame", &unwind))
        bytes += PER_UNWIND_BYTE * unwind.header.sh_size;
    return bytes < NEGLIGIBLE || has_room(object, bytes);
}

static void drop_symbols(struct object_tables *tables, const struct sieve *next)
{
    ranges_free(&tables->extents);
    symbol_table_free(&tables->functions);
    symbol_table_free(&tables->variables);
    tables->has_extents = tables->has_functions = tables->has_variables = false;
    tables->extents.sieve = tables->functions.ranges.sieve = tables->functions.labels.sieve =
        tables->variables.ranges.sieve = next;
}

void object_start_sifting(struct symbol_object *object, const struct sieve *sieve)
{
    drop_symbols(&object->tables, sieve);
}

void object_stop_sifting(struct symbol_object *object)
{
    if (object->tables.extents.sieve != NULL)
        drop_symbols(&object->tables, NULL);
}

bool object_load_debug_info(struct symbol_object *object)
{
    struct object_tables *tables = &object->tables;
    if (tables->debug_info != NULL) {
        object->lacked_memory = !has_room(object, 0);
        return !object->lacked_memory;
    }
    const struct elf_file *source = object->has_broken_dwarf ? NULL : dwarf_source(object);
    object->lacked_memory = source != NULL && !has_room(object, inflate_size(source));
    if (source != NULL && !object->lacked_memory) {
        tables->debug_info =
            debug_info_open(source, object->debug_path ? object->debug_path : object->path);
        object->has_broken_dwarf = tables->debug_info == NULL;
    }
    return !object->lacked_memory;
}

void object_load_variables(struct symbol_object *object)
{
    struct object_tables *tables = &object->tables;
    if (tables->has_variables)
        return;
    tables->has_variables = true;
    const struct elf_file *files[3];
    for (size_t i = 0, count = symbol_files(object, files); i < count; i++)
        symbol_table_add_variables(&tables->variables, files[i]);
    symbol_table_seal(&tables->variables);
}

const char *symbol_object_path(const struct symbol_object *object)
{
    return object->path;
}

const char *symbol_object_build_id(const struct symbol_object *object)
{
    return object->build_id;
}

bool symbol_is_cancellation(const struct symbol_object *object, uint64_t address)
{
    return object->has_cancellation && object->cancellation.sorted.count > 0 &&
           ranges_find(&object->cancellation, address, NULL) != NULL;
}

/* Converts through the loaded segment that holds `from`, an offset or else an address. */
static bool convert(struct symbol_object *object, bool from_offset, uint64_t from, uint64_t *to)
{
    object_lock(object);
    object_check_files(object);
    bool found = false;
    GElf_Phdr segment;
    for (size_t cursor = 0;
         !found && object->file && elf_next_segment(object->file, PT_LOAD, &cursor, &segment);) {
        uint64_t inside = from - (from_offset ? segment.p_offset : segment.p_vaddr);
        found = inside < segment.p_filesz;
        if (found)
            *to = inside + (from_offset ? segment.p_vaddr : segment.p_offset);
    }
    object_unlock(object);
    return found;
}

bool symbol_address_of_offset(struct symbol_object *object, uint64_t offset, uint64_t *address)
{
    return convert(object, true, offset, address);
}

bool symbol_offset_of_address(struct symbol_object *object, uint64_t address, uint64_t *offset)
{
    return convert(object, false, address, offset);
}

static enum symbol_quality judge_quality(struct symbol_object *object)
{
    object_check_files(object);
    object_seek_debug_files(object);
    enum symbol_quality quality = object->file ? SYMBOLS_EXPORTS : SYMBOLS_NO_FILE;
    if (dwarf_source(object) != NULL && !object->has_broken_dwarf && !object->lacked_memory)
        quality = SYMBOLS_LINES;
    else if (has_symbol_table(object->file) || has_symbol_table(object->debug_file) ||
             has_symbol_table(object->mini_debug_file))
        quality = SYMBOLS_FUNCTIONS;
    return quality;
}

enum symbol_quality symbol_object_quality(struct symbol_object *object)
{
    object_lock(object);
    if (object->released.path == NULL || object->quality == SYMBOLS_NO_FILE)
        object->quality = judge_quality(object);
    enum symbol_quality quality = object->quality;
    object_unlock(object);
    return quality;
}

void object_put_loss(const struct symbol_object *object, struct buffer *out)
{
    if (object->cause == ERROR_OTHER_BUILD)
        buffer_puts(out, "the file there is another build");
    else if (object->cause == EINPROGRESS)
        buffer_puts(out, "its file system does not answer");
    else
        buffer_printf(out, "cannot read it (%s)", strerror(object->cause));
    buffer_puts(out, "; put a copy of the profiled one in a folder of SONDE_SYMBOL_PATH");
}

static void put_cure(const struct symbol_object *object, struct buffer *out)
{
    if (!locate_is_system_file(object->path)) {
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

void symbol_object_advice(struct symbol_object *object, struct buffer *out)
{
    enum symbol_quality quality = symbol_object_quality(object);
    if (quality == SYMBOLS_LINES)
        return;
    object_lock(object);
    if (locate_is_vdso(object->path)) {
        buffer_puts(out, "the kernel's vDSO names only its entry points");
    } else if (quality == SYMBOLS_NO_FILE) {
        object_put_loss(object, out);
    } else if (object->lacked_memory) {
        buffer_puts(out, "there was no room to read its source lines; raise memory-limit");
    } else if (object->has_broken_dwarf) {
        buffer_puts(out, "its debug information is damaged, or the part that dwz split off is "
                         "missing; put that in a folder of SONDE_SYMBOL_PATH");
    } else {
        buffer_puts(out, quality == SYMBOLS_EXPORTS ? "only exported functions have names; "
                                                    : "no source lines or inlined calls; ");
        put_cure(object, out);
    }
    object_unlock(object);
}

struct symbol_linkage symbol_object_linkage(struct symbol_object *object)
{
    object_lock(object);
    if (!object->has_linkage) {
        object_check_files(object);
        object->has_linkage = object->file != NULL;
        if (object->has_linkage)
            object->linkage = linkage_read(object->file);
    }
    struct symbol_linkage linkage = object->linkage;
    object_unlock(object);
    return linkage;
}
