/* Loads, runs and unloads two modules, which tend to reuse each other's addresses,
 * while other threads allocate, list the loaded objects and take backtraces. */
#include "common.h"
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#ifndef ON_MUSL
#include <execinfo.h>
#endif

static char executable[PATH_MAX];
static const char *directory;

static void use_plugin(int id)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/plugins/libplugin%d.so", directory, id);
    void *handle = dlopen(path, RTLD_NOW);
    CHECK(handle != NULL);
    int (*run)(void) = (int (*)(void))dlsym(handle, "plugin_run");
    CHECK(run != NULL && run() == id);
    CHECK(dlclose(handle) == 0);
}

static void use_both_plugins(void)
{
    use_plugin(1);
    use_plugin(2);
}

static int copy_name(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    free(strdup(object->dlpi_name));
    ++*(int *)count;
    return 0;
}

static void inspect_self(void)
{
    int objects = 0;
    dl_iterate_phdr(copy_name, &objects);
    CHECK(objects >= 2);
#ifndef ON_MUSL
    void *frames[16];
    CHECK(backtrace(frames, COUNT(frames)) >= 2);
#endif
    churn_heap();
}

int main(void)
{
    CHECK(realpath("/proc/self/exe", executable) != NULL);
    directory = dirname(executable);

    struct crew loaders, inspectors;
    crew_start(&loaders, 1, use_both_plugins);
    crew_start(&inspectors, 2, inspect_self);
    FOR_SECONDS (1.5)
        use_both_plugins();
    crew_stop(&loaders);
    crew_stop(&inspectors);
    return report_ok();
}
