#include "symbols/elf/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

#define PATIENCE_NS (5 * NS_PER_S)
#define PAUSE_NS (600 * NS_PER_S)

static struct {
    __typeof__(debuginfod_begin) *begin;
    __typeof__(debuginfod_end) *end;
    __typeof__(debuginfod_find_debuginfo) *find;
    __typeof__(debuginfod_set_progressfn) *set_progress;
} library;

static _Atomic int64_t paused_until_ns;

static _Thread_local struct {
    long bytes;
    int64_t at_ns;
} last_progress;

static void load_library(void)
{
    void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL)
        return;
    library.begin = dlsym(handle, "debuginfod_begin");
    library.end = dlsym(handle, "debuginfod_end");
    library.find = dlsym(handle, "debuginfod_find_debuginfo");
    library.set_progress = dlsym(handle, "debuginfod_set_progressfn");
}

static bool has_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return library.begin && library.end && library.find && library.set_progress;
}

static bool has_servers(void)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    return urls != NULL && urls[strspn(urls, " ")] != '\0';
}

/* The library would wait 90 s for each file. Until the size is known, `done` counts its own
 * polls, not bytes. A user who set its timeout keeps that. */
static int give_up_when_silent(debuginfod_client *client, long done, long total)
{
    (void)client;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (total > 0 && done != last_progress.bytes) {
        last_progress.bytes = done;
        last_progress.at_ns = now;
    }
    if (now - last_progress.at_ns < PATIENCE_NS || getenv("DEBUGINFOD_TIMEOUT") != NULL)
        return 0;
    paused_until_ns = now + PAUSE_NS;
    return 1;
}

char *debuginfod_fetch(const char *build_id)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (build_id[0] == '\0' || build_id[strspn(build_id, "0123456789abcdef")] != '\0' ||
        !has_servers() || now < paused_until_ns || !has_library())
        return NULL;
    debuginfod_client *client = library.begin();
    if (client == NULL)
        return NULL;
    last_progress.bytes = 0;
    last_progress.at_ns = now;
    library.set_progress(client, give_up_when_silent);
    char *path = NULL;
    int fd = library.find(client, (const unsigned char *)build_id, 0, &path);
    library.end(client);
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}

const char *debuginfod_trouble(void)
{
    if (!has_servers())
        return NULL;
    if (!has_library())
        return "DEBUGINFOD_URLS is set, but libdebuginfod is not installed";
    if (paused_until_ns != 0)
        return "the servers in DEBUGINFOD_URLS did not answer in time; DEBUGINFOD_TIMEOUT=90 "
               "waits longer";
    return "the servers in DEBUGINFOD_URLS did not supply it";
}
