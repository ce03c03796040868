/* Gives up its rights, then carries out each argument as an order and prints how that went. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sonde.h"

enum { NOBODY = 65534 };

static void *library;

static int drop_user(const char *unused)
{
    (void)unused;
    return setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0;
}

static int drop_capabilities(const char *unused)
{
    (void)unused;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    return (int)syscall(SYS_capset, &header, none);
}

static int load(const char *path)
{
    library = dlopen(path, RTLD_NOW);
    return library == NULL;
}

/* The agent takes a library's path from the loader. */
static int rename_library(const char *path)
{
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return -1;
    map->l_name = strdup(path);
    return 0;
}

static int call(const char *name)
{
    void *(*function)(void) = (void *(*)(void))dlsym(library, name);
    return function == NULL || function() == NULL;
}

static int write_profile(const char *name)
{
    return sonde_write_profile(name, open("/dev/null", O_WRONLY));
}

static int take_trace(const char *unused)
{
    (void)unused;
    return sonde_trace_start() != 0 || sonde_write_trace(open("/dev/null", O_WRONLY)) != 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*act)(const char *);
    } orders[] = {{"user", drop_user},        {"capabilities", drop_capabilities},
                  {"start", sonde_start},     {"load", load},
                  {"rename", rename_library}, {"call", call},
                  {"profile", write_profile}, {"trace", take_trace}};
    for (int i = 1; i < argc; i++) {
        char *rest = argv[i];
        const char *name = strsep(&rest, " ");
        for (size_t j = 0; j < sizeof orders / sizeof orders[0]; j++) {
            if (strcmp(name, orders[j].name) != 0)
                continue;
            if (orders[j].act(rest != NULL ? rest : "") == 0)
                puts("ok");
            else
                printf("%s: %s\n", strerrorname_np(errno), sonde_last_error());
        }
    }
    return 0;
}
