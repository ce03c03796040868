#include "inspect/allocator_symbols.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "symbols/elf/symbol_table.h"

enum {
    GLIBC = 1 << ALLOCATOR_GLIBC,
    JEMALLOC = 1 << ALLOCATOR_JEMALLOC,
    TCMALLOC = 1 << ALLOCATOR_TCMALLOC,
    MIMALLOC = 1 << ALLOCATOR_MIMALLOC,
    ANY = ~0,
};

/* `arguments` has a letter for each: p the block, s the size, n a factor of it, o a place for the
 * result, P a place with the block and for the result, a an alignment, and - any other. It may
 * have more than some of the functions take. `names` is a list of words. */
struct entry_row {
    int families;
    enum entry_role role;
    const char *arguments, *names, *helper;
};

#define ALIGNED(name) name "St11align_val_t " name "St11align_val_tRKSt9nothrow_t "
#define PLAIN(name) name " " name "RKSt9nothrow_t "
#define HINTED(name)                                                                               \
    name "12__hot_cold_t " name "RKSt9nothrow_t12__hot_cold_t " name                               \
         "St11align_val_t12__hot_cold_t " name "St11align_val_tRKSt9nothrow_t12__hot_cold_t "
#define RETURNING(name, end)                                                                       \
    name end " " name "_aligned" end " " name "_hot_cold" end " " name "_aligned_hot_cold" end " "
#define SIZED(name) name "m " name "mSt11align_val_t "

/* clang-format off */
static const struct entry_row standard_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s", "malloc", NULL},
    {ANY, ENTRY_ALLOCATES, "ns", "calloc", NULL},
    {ANY, ENTRY_ALLOCATES, "as", "memalign aligned_alloc", NULL},
    {ANY, ENTRY_ALLOCATES, "sa", "valloc pvalloc", NULL},
    {ANY, ENTRY_ALLOCATES, "oas", "posix_memalign", NULL},
    {ANY, ENTRY_RESIZES, "ps", "realloc", NULL},
    {ANY, ENTRY_FREES, "p", "free cfree", NULL},
    {ANY, ENTRY_FREES, "p--", "free_sized free_aligned_sized", NULL},
    {JEMALLOC | TCMALLOC | MIMALLOC, ENTRY_MEASURES, "p", "malloc_usable_size", NULL},
};

static const struct entry_row whole_name_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s--", PLAIN("_Znwm") PLAIN("_Znam"), NULL},
    {ANY, ENTRY_ALLOCATES, "sa-", ALIGNED("_Znwm") ALIGNED("_Znam"), NULL},
    {ANY, ENTRY_FREES, "p--", PLAIN("_ZdlPv") PLAIN("_ZdaPv") ALIGNED("_ZdlPv") ALIGNED("_ZdaPv")
                              SIZED("_ZdlPv") SIZED("_ZdaPv"), NULL},
    {GLIBC, ENTRY_STARTS_THREAD, "----", "pthread_create", NULL},
    {MIMALLOC, ENTRY_COPIES_TEXT, "--", "strdup strndup", NULL},
    {MIMALLOC, ENTRY_RESIZES, "pns", "reallocarray", NULL},
    {MIMALLOC, ENTRY_RESIZES, "Pns", "reallocarr", NULL},
    {MIMALLOC, ENTRY_RESIZES_OR_FREES, "ps", "reallocf", NULL},
    {MIMALLOC, ENTRY_FREES, "p", "vfree", NULL},

    /* Google's own, and not gperftools. */
    {TCMALLOC, ENTRY_ALLOCATES, "s---",
     "TCMallocInternalMalloc TCMallocInternalValloc TCMallocInternalPvalloc TCMallocInternalNew "
     "TCMallocInternalNewNothrow TCMallocInternalNewAligned TCMallocInternalNewAlignedNothrow "
     "TCMallocInternalNewArray TCMallocInternalNewArrayNothrow TCMallocInternalNewArrayAligned "
     HINTED("_Znwm") HINTED("_Znam") RETURNING("__size_returning_new", "")
     RETURNING("tcmalloc_size_returning_operator_new", "")
     RETURNING("tcmalloc_size_returning_operator_new", "_nothrow"), NULL},
    {TCMALLOC, ENTRY_ALLOCATES, "ns", "TCMallocInternalCalloc", NULL},
    {TCMALLOC, ENTRY_ALLOCATES, "as", "TCMallocInternalMemalign TCMallocInternalAlignedAlloc", NULL},
    {TCMALLOC, ENTRY_ALLOCATES, "oas", "TCMallocInternalPosixMemalign", NULL},
    {TCMALLOC, ENTRY_RESIZES, "ps", "TCMallocInternalRealloc", NULL},
    {TCMALLOC, ENTRY_RESIZES, "pns", "TCMallocInternalReallocArray", NULL},
    {TCMALLOC, ENTRY_FREES, "p--",
     "TCMallocInternalFree TCMallocInternalFreeSized TCMallocInternalFreeAlignedSized "
     "TCMallocInternalSdallocx sdallocx TCMallocInternalDelete TCMallocInternalDeleteSized "
     "TCMallocInternalDeleteAligned TCMallocInternalDeleteSizedAligned", NULL},
};

static const struct entry_row jemalloc_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s-", "mallocx malloc_with_usize", NULL},
    {ANY, ENTRY_ALLOCATES, "ns-", "calloc_with_usize", NULL},
    {ANY, ENTRY_RESIZES, "ps--", "rallocx realloc_with_usize", NULL},
    {ANY, ENTRY_RESIZES_IN_PLACE, "ps--", "xallocx", NULL},
    {ANY, ENTRY_FREES, "p--", "dallocx sdallocx sdallocx_noflags free_with_usize", NULL},
    {ANY, ENTRY_CONTROLS, "-----", "mallctl", NULL},
    {ANY, ENTRY_CONTROLS_BY_MIB, "------", "mallctlbymib", "mallctlnametomib"},
};

/* Without any prefix, this would be the program's own. */
static const struct entry_row jemalloc_private_rows[] = {
    {ANY, ENTRY_FREES_UNKNOWN, "--", "arena_reset", NULL},
};

/* After "tc_". */
static const struct entry_row gperftools_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s--",
     "malloc_skip_new_handler new newarray new_nothrow newarray_nothrow new_aligned "
     "newarray_aligned new_aligned_nothrow newarray_aligned_nothrow", NULL},
    {ANY, ENTRY_FREES, "p--",
     "delete delete_sized delete_nothrow delete_aligned delete_sized_aligned delete_aligned_nothrow "
     "deletearray deletearray_sized deletearray_nothrow deletearray_aligned "
     "deletearray_sized_aligned deletearray_aligned_nothrow", NULL},
};

/* After "mi_", or with a heap before the arguments, after "mi_heap_" or "mi_theap_". */
static const struct entry_row mimalloc_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s", "malloc zalloc malloc_small zalloc_small new_nothrow alloc_new", NULL},
    {ANY, ENTRY_ALLOCATES, "ns", "calloc mallocn new_n alloc_new_n", NULL},
    {ANY, ENTRY_ALLOCATES, "sa-",
     "malloc_aligned malloc_aligned_at zalloc_aligned zalloc_aligned_at new_aligned "
     "new_aligned_nothrow", NULL},
    {ANY, ENTRY_ALLOCATES, "nsa-", "calloc_aligned calloc_aligned_at", NULL},
    {ANY, ENTRY_COPIES_TEXT, "--", "strdup strndup mbsdup", NULL},
    {ANY, ENTRY_RESIZES, "ps", "realloc rezalloc new_realloc", NULL},
    {ANY, ENTRY_RESIZES, "pns", "reallocn recalloc reallocarray new_reallocn", NULL},
    {ANY, ENTRY_RESIZES, "Pns", "reallocarr", NULL},
    {ANY, ENTRY_RESIZES, "psa-",
     "realloc_aligned realloc_aligned_at rezalloc_aligned rezalloc_aligned_at", NULL},
    {ANY, ENTRY_RESIZES, "pnsa-",
     "recalloc_aligned recalloc_aligned_at aligned_recalloc aligned_offset_recalloc", NULL},
    {ANY, ENTRY_RESIZES_OR_FREES, "ps", "reallocf", NULL},
};

/* After "mi_" only. */
static const struct entry_row mimalloc_plain_rows[] = {
    {ANY, ENTRY_ALLOCATES, "s", "new", NULL},
    {ANY, ENTRY_ALLOCATES, "s-", "umalloc uzalloc", NULL},
    {ANY, ENTRY_RESIZES, "ps--", "urealloc", NULL},
    {ANY, ENTRY_FREES, "p--", "free_size free_aligned free_size_aligned free_small ufree", NULL},
    {ANY, ENTRY_MEASURES, "p", "usable_size", NULL},
    {ANY, ENTRY_KEEPS_ITS_OWN, "---", "heap_new heap_new_ex heap_new_in_arena", NULL},
    {ANY, ENTRY_DESTROYS_HEAP, "-", "heap_destroy", "mi_heap_visit_blocks"},
};

static const struct {
    int families;
    enum slow_path path;
    const char *pattern;
} slow_paths[] = {
    {JEMALLOC, SLOW_PATH_FREES, "free_default"},
    {JEMALLOC, SLOW_PATH_FREES, "*je_free_default"},
    {JEMALLOC, SLOW_PATH_FREES, "*sdallocx_default"},
    {JEMALLOC, SLOW_PATH_FREES, "do_rallocx"},
    {JEMALLOC, SLOW_PATH_FREES, "do_realloc_nonnull_zero"},
    {JEMALLOC, SLOW_PATH_ALLOCATES, "malloc_default"},
    {JEMALLOC, SLOW_PATH_ALLOCATES, "*je_malloc_default"},
    {TCMALLOC, SLOW_PATH_FREES, "_ZN*free_null_or_invalid*"},
    {TCMALLOC, SLOW_PATH_FREES, "_ZN*tcmalloc*invoke_hooks_and_free*"},
    {TCMALLOC, SLOW_PATH_FREES, "_ZN*tcmalloc*ListTooLong*"},
    {TCMALLOC, SLOW_PATH_FREES, "_ZN*tcmalloc*FreeSmallSlow*"},
    {TCMALLOC, SLOW_PATH_ALLOCATES, "_ZN*tcmalloc*allocate_full*"},
    {MIMALLOC, SLOW_PATH_FREES, "*mi_free_generic*"},
    {MIMALLOC, SLOW_PATH_FREES, "_mi_page_retire"},
    {MIMALLOC, SLOW_PATH_FREES, "*mi_*heap_realloc_zero*"},
    {MIMALLOC, SLOW_PATH_ALLOCATES, "_mi_malloc_generic"},
    {MIMALLOC, SLOW_PATH_ALLOCATES, "_mi_*heap_malloc_zero*"},
}, insides[] = {
    {JEMALLOC, SLOW_PATH_NONE, "_Z*fallback*mpl*"},
    {JEMALLOC, SLOW_PATH_NONE, "_Z*newImpl*"},
    {TCMALLOC, SLOW_PATH_NONE, "_ZN*tcmalloc*"},
    {TCMALLOC, SLOW_PATH_NONE, "_Z*do_free*"},
    {TCMALLOC, SLOW_PATH_NONE, "_Z*do_realloc*"},
    {TCMALLOC, SLOW_PATH_NONE, "_Z*TCMalloc*"},
    {TCMALLOC, SLOW_PATH_NONE, "TCMalloc*"},
    {MIMALLOC, SLOW_PATH_NONE, "mi_*"},
    {MIMALLOC, SLOW_PATH_NONE, "_mi_*"},
};
/* clang-format on */

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; length > 0 && (at = strstr(at, word)) != NULL; at += length)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

struct name_query {
    const struct allocator_identity *identity;
    const char *name;
    struct entry_kind *kind;
};

static int8_t place_of(const char *arguments, const char *letters, int shift)
{
    const char *found = strpbrk(arguments, letters);
    return (int8_t)(found != NULL ? found - arguments + shift : -1);
}

/* `shift` arguments come before those of the rows. */
static bool find_row(const struct name_query *query, const char *prefix, int shift,
                     const struct entry_row *rows, size_t count)
{
    unsigned families = query->identity->families;
    if (!text_starts_with(query->name, prefix))
        return false;
    for (const struct entry_row *row = rows; row < rows + count; row++) {
        if (!((unsigned)row->families & families) ||
            !has_word(row->names, query->name + strlen(prefix)))
            continue;
        const char *arguments = row->arguments;
        *query->kind = (struct entry_kind){
            .entry = {.role = row->role,
                      .block = place_of(arguments, "pP", shift),
                      .size = place_of(arguments, "s", shift),
                      .count = place_of(arguments, "n", shift),
                      .result = place_of(arguments, "oP", shift),
                      .hides_inner = row->role == ENTRY_KEEPS_ITS_OWN ||
                                     (families & MIMALLOC && strchr(arguments, 'a') != NULL)},
            .arity = (int)strlen(arguments) + shift,
            .helper = row->helper};
        return true;
    }
    return false;
}

#define FIND_ROW(query, prefix, shift, rows) find_row(query, prefix, shift, rows, COUNT_OF(rows))

static bool find_jemalloc_row(const struct name_query *query)
{
    const char *prefix = query->identity->prefix;
    struct name_query bare = *query;
    bare.name += text_starts_with(bare.name, prefix) ? strlen(prefix) : 0;
    while (text_starts_with(bare.name, "je_")) /* Its private names have this once or twice. */
        bare.name += strlen("je_");
    return FIND_ROW(query, prefix, 0, standard_rows) || FIND_ROW(&bare, "", 0, jemalloc_rows) ||
           (bare.name != query->name && FIND_ROW(&bare, "", 0, jemalloc_private_rows));
}

bool allocator_entry_kind(const struct allocator_identity *identity, const char *name,
                          struct entry_kind *kind)
{
    if (text_starts_with(name, "_ZN") || text_starts_with(name, "_R"))
        return false;
    const struct name_query *query = &(struct name_query){identity, name, kind};
    return FIND_ROW(query, "", 0, standard_rows) || FIND_ROW(query, "__libc_", 0, standard_rows) ||
           FIND_ROW(query, "", 0, whole_name_rows) ||
           (identity->families & JEMALLOC && find_jemalloc_row(query)) ||
           (identity->families & TCMALLOC && (FIND_ROW(query, "tc_", 0, standard_rows) ||
                                              FIND_ROW(query, "tc_", 0, gperftools_rows))) ||
           (identity->families & MIMALLOC &&
            (FIND_ROW(query, "mi_", 0, standard_rows) || FIND_ROW(query, "mi_", 0, mimalloc_rows) ||
             FIND_ROW(query, "mi_", 0, mimalloc_plain_rows) ||
             FIND_ROW(query, "mi_heap_", 1, mimalloc_rows) ||
             FIND_ROW(query, "mi_theap_", 1, mimalloc_rows)));
}

enum slow_path allocator_slow_path(const struct allocator_identity *identity, const char *name)
{
    /* Every pattern has one of these, and most names have none. */
    if (strstr(name, "alloc") == NULL && strstr(name, "free_") == NULL &&
        strstr(name, "_retire") == NULL)
        return SLOW_PATH_NONE;
    for (size_t i = 0; i < COUNT_OF(slow_paths); i++)
        if ((unsigned)slow_paths[i].families & identity->families &&
            fnmatch(slow_paths[i].pattern, name, 0) == 0)
            return slow_paths[i].path;
    return SLOW_PATH_NONE;
}

bool allocator_owns(const struct allocator_identity *identity, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(insides); i++)
        if ((unsigned)insides[i].families & identity->families &&
            fnmatch(insides[i].pattern, name, 0) == 0)
            return true;
    return allocator_slow_path(identity, name) != SLOW_PATH_NONE;
}

/* A program's own wrapper may be named like one of jemalloc's calls, so an unusual prefix counts
 * only beside a surer sign, and gives way to a usual one. */
static void note_prefix(struct allocator_identity *identity, const char *name, size_t length)
{
    bool has_je = memmem(name, length, "je", 2) != NULL, is_usual = has_je || length == 0;
    if (length >= sizeof identity->prefix || strstr(identity->prefix, "je") != NULL ||
        (identity->has_usual_prefix && !has_je))
        return;
    snprintf(identity->prefix, sizeof identity->prefix, "%.*s", (int)length, name);
    identity->has_usual_prefix = is_usual;
    identity->families |= is_usual ? JEMALLOC : 0;
}

/* The linker drops what a program does not call, so any of several names may be the only sign. */
static void note_jemalloc(struct allocator_identity *identity, const char *name)
{
    static const char *const signs[] = {"mallocx", "mallctl", "malloc_stats_print"};
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        size_t before = length - strlen(signs[i]);
        if (before <= length && strcmp(name + before, signs[i]) == 0 &&
            (before == 0 || name[before - 1] == '_'))
            note_prefix(identity, name, before);
    }
    if (strcmp(name, "je_malloc") == 0 || strcmp(name, "_rjem_malloc") == 0)
        note_prefix(identity, name, length - strlen("malloc"));
    if (text_starts_with(name, "malloc_init_hard") || strstr(name, "je_malloc_default") != NULL ||
        strstr(name, "mallctlnametomib") != NULL)
        identity->families |= JEMALLOC;
}

static void note_name(struct allocator_identity *identity, const char *name, bool is_exported)
{
    /* Most names are ruled out by this. */
    if (strchr("gtT_", *name) == NULL && strstr(name, "all") == NULL)
        return;
    if (has_word("__asan_init __tsan_init __msan_init __lsan_init __hwasan_init", name))
        identity->has_sanitizer = true;
    else if (strcmp(name, "PyObject_Malloc") == 0)
        identity->has_python = true;
    else if (strcmp(name, "gnu_get_libc_version") == 0)
        identity->families |= GLIBC;
    else if (strcmp(name, "malloc") == 0)
        identity->families |= (unsigned)is_exported << ALLOCATOR_OTHER;
    else if (has_word("tc_malloc tc_new TCMallocInternalMalloc TCMallocInternalNew", name))
        identity->families |= TCMALLOC;
    else if (has_word("mi_malloc mi_malloc_aligned mi_heap_malloc _mi_malloc_generic", name))
        identity->families |= MIMALLOC;
    else
        note_jemalloc(identity, name);
}

/* A program waits for this, and nearly all the time goes to missing the cache at each name. */
static void note_table(struct allocator_identity *identity, const struct elf_file *file,
                       GElf_Word type)
{
    enum { AHEAD = 32 };
    struct symbol_reader reader;
    if (gelf_getclass(file->elf) != ELFCLASS64 || !symbol_reader_open(&reader, file, type))
        return;
    const Elf_Data *strings = elf_getdata(elf_getscn(reader.elf, reader.strings), NULL);
    const char *names = strings != NULL && strings->d_size > 0 ? strings->d_buf : NULL;
    const Elf64_Sym *symbols = reader.entries->d_buf;
    size_t count = reader.entries->d_size / sizeof *symbols;
    if (names == NULL || names[strings->d_size - 1] != '\0')
        return;
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count && symbols[i + AHEAD].st_name < strings->d_size)
            __builtin_prefetch(names + symbols[i + AHEAD].st_name);
        if (ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC || symbols[i].st_shndx == SHN_UNDEF ||
            symbols[i].st_name >= strings->d_size)
            continue;
        const char *name = names + symbols[i].st_name;
        if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
            note_name(identity, name, type == SHT_DYNSYM);
    }
}

struct allocator_identity allocator_identify_in(const struct elf_files *files)
{
    struct allocator_identity identity = {0};
    for (size_t i = 0; i < files->count; i++) {
        note_table(&identity, files->all[i], SHT_DYNSYM);
        note_table(&identity, files->all[i], SHT_SYMTAB);
    }
    /* CPython carries a mimalloc that it inlines, and by default does not use. */
    if (identity.has_python && !(identity.families & 1 << ALLOCATOR_OTHER))
        identity.families &= ~(unsigned)MIMALLOC;
    if (identity.families != 0)
        identity.family = (enum allocator_family)__builtin_ctz(identity.families);
    return identity;
}

bool allocator_may_be_in(const struct elf_file *file)
{
    struct symbol_reader reader;
    struct elf_symbol symbol;
    bool gives_back = false, has_keys = false;
    if (!symbol_reader_open(&reader, file, SHT_DYNSYM))
        return false;
    for (size_t index = 1; symbol_reader_get(&reader, index, &symbol); index++) {
        if (symbol.entry.st_shndx != SHN_UNDEF && strcmp(symbol.name, "malloc") == 0)
            return true;
        gives_back |= strcmp(symbol.name, "madvise") == 0;
        has_keys |= strcmp(symbol.name, "pthread_key_create") == 0;
    }
    return gives_back && has_keys && elf_next_segment(file, PT_TLS, &(size_t){0}, &(GElf_Phdr){0});
}

static void identify(void *identity, const struct elf_files *files)
{
    *(struct allocator_identity *)identity = allocator_identify_in(files);
}

struct allocator_identity allocator_identify(struct symbol_module *module)
{
    struct allocator_identity identity;
    return elf_module_read_files(module, false, identify, &identity)
               ? identity
               : (struct allocator_identity){0};
}
