/* A C program that loads a C++ module privately, as interpreters do. The module's new and delete
 * must work and throw, and a pending dlerror must survive allocating, locking and waiting. */
#include "common.h"
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>

int main(void)
{
    CHECK(dlerror() == NULL && dlopen("/no/such/module.so", RTLD_NOW) == NULL);
    mixed_work();
    join_thread(start_thread((void *(*)(void *))strdup, "text"));
    CHECK(usleep(1) == 0);
    const char *error = dlerror();
    CHECK(error != NULL && strstr(error, "/no/such/module.so") != NULL);

    char executable[PATH_MAX], path[PATH_MAX + 32];
    CHECK(realpath("/proc/self/exe", executable) != NULL);
    snprintf(path, sizeof path, "%s/plugins/libplugin_cxx.so", dirname(executable));
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(module != NULL);
    int (*run)(void) = (int (*)(void))dlsym(module, "plugin_run");
    FOR_SECONDS (1.1) {
        CHECK(run() == 1);
        spin(100000);
    }
    return report_ok();
}
