/* How compilers give the unwind tables of their code to C++'s exceptions. */
#include "agent/core/generated_code.h"
#include "agent/hooks/wrappers.h"
#include "agent/unwind/objects.h"
#include "agent/unwind/registered.h"

/* For a library that was loaded after the start, as a C program's compiler is. The caller's own
 * libraries come first, since libgcc and LLVM's libunwind each keep a list. Like the function that
 * it finds, this takes a lock. */
static frame_function *find_late(enum hook hook, const void *caller)
{
    Dl_info info = {0};
    if (REAL(dladdr) == NULL) /* Before glibc 2.34, it takes libdl. */
        return NULL;
    REAL(dladdr)(caller, &info);
    const char *libraries[] = {info.dli_fname, "", "libgcc_s.so.1", "libunwind.so.1"};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        bool is_next = libraries[i] == NULL || libraries[i][0] == '\0';
        void *library = is_next ? NULL : dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        void *real =
            is_next || library ? dlsym(is_next ? RTLD_NEXT : library, hook_name(hook)) : NULL;
        struct object object;
        if (library != NULL)
            REAL(dlclose)(library);
        if (real != NULL && object_find((uintptr_t)real, &object) &&
            object.file->info.role != OBJECT_AGENT)
            return (frame_function *)real;
    }
    return NULL;
}

static void pass_on(enum hook hook, const void *caller, void *tables)
{
    frame_function *real = real_function_if_known(hook);
    if (real == NULL)
        real = real_function_look_up(hook);
    if (real == NULL)
        real = find_late(hook, caller);
    if (real != NULL)
        real(tables);
}

void wrap___register_frame(void *tables)
{
    pass_on(HOOK___register_frame, __builtin_return_address(0), tables);
    if (!generated_code_is_skipped)
        registered_add((uintptr_t)tables);
}

void wrap___deregister_frame(void *tables)
{
    registered_remove((uintptr_t)tables);
    pass_on(HOOK___deregister_frame, __builtin_return_address(0), tables);
}
