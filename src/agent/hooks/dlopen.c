/* The calls by which code comes to bind straight to an allocator, past the wrappers.
 *
 * The loader goes by the caller's address for RUNPATH, $ORIGIN and RTLD_NEXT. So each wrapper does
 * its work first, and ends with a jump.
 */
#include "agent/core/thread.h"
#include "agent/hooks/entries.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/link_map.h"
#include "agent/os/text.h"

static _Atomic bool has_namespaces;

static NOINLINE void expose_libc(void)
{
    entries_hook_exposed((uintptr_t)link_map_find_real(libc_own_name()));
    /* The library may be linked with the program's shared allocator too. */
    entries_hook_exposed(entries_real_address(HOOK_malloc));
}

void *wrap_dlopen(const char *file, int mode)
{
    if (mode & RTLD_DEEPBIND && recording_now() != NULL)
        expose_libc();
    return REAL(dlopen)(file, mode);
}

void *wrap_dlmopen(Lmid_t space, const char *file, int mode)
{
    if (space != LM_ID_BASE)
        has_namespaces = true;
    else if (mode & RTLD_DEEPBIND && recording_now() != NULL)
        expose_libc();
    return REAL(dlmopen)(space, file, mode);
}

static bool names_entry(const char *name)
{
    static const char names[][sizeof "posix_memalign"] = {
        "malloc", "free",    "calloc",        "realloc",        "memalign",
        "valloc", "pvalloc", "aligned_alloc", "posix_memalign", "mallocx"};
    const char *rest = text_after(name, "__libc_");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(rest != NULL ? rest : name, names[i]) == 0)
            return true;
    return text_after(name, "mi_") != NULL || text_after(name, "tc_") != NULL;
}

/* A namespace has a libc of its own. Nothing in it but constructors runs before it is searched. */
static void hook_namespace(void *handle)
{
    void *found = REAL(dlsym)(handle, libc_own_name());
    if (found == NULL || found == link_map_find_real(libc_own_name()))
        return;
    threads_end_through(REAL(dlsym)(handle, "pthread_key_create"),
                        REAL(dlsym)(handle, "pthread_key_delete"));
    entries_hook_exposed((uintptr_t)found);
}

/* The program's own search follows, and sets dlerror afresh. */
static NOINLINE void before_search(void *handle, const char *name)
{
    if (handle == RTLD_DEFAULT || handle == RTLD_NEXT || recording_now() == NULL)
        return;
    int saved_errno = errno;
    /* A library does not call an attached agent as it is loaded. A handle is a link map. */
    static void *_Atomic last;
    if (link_map_is_attached() && atomic_exchange(&last, handle) != handle)
        entries_hook_library(handle);
    if (has_namespaces)
        hook_namespace(handle);
    if (names_entry(name)) {
        struct dl_find_object found;
        void *entry = REAL(dlsym)(handle, name);
        if (entry != NULL && libc_find_object(entry, &found) == 0 &&
            link_map_was_at_start(found.dlfo_link_map))
            entries_hook_exposed((uintptr_t)entry);
    }
    errno = saved_errno;
}

void *wrap_dlsym(void *handle, const char *name)
{
    before_search(handle, name);
    return REAL(dlsym)(handle, name);
}

void *wrap_dlvsym(void *handle, const char *name, const char *version)
{
    before_search(handle, name);
    return REAL(dlvsym)(handle, name, version);
}
