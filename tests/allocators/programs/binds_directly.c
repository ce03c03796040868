/* Loads a plugin from its RUNPATH, while another thread allocates. Prints its size in pages before
 * and after the plugin has run many threads.   usage: binds_directly deepbind|dlmopen|own */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *buffers[100];
static atomic_bool is_done, has_started;

static __attribute__((noinline)) void host_buffers(void)
{
    for (int i = 0; i < 100; i++)
        buffers[i] = malloc(5000);
}

static void *churns(void *unused)
{
    for (; !is_done; has_started = true)
        free(realloc(calloc(1, 20), 2000));
    return unused;
}

static void print_size(void)
{
    char text[100] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (file == NULL || fgets(text, sizeof text, file) == NULL || fclose(file) != 0)
        abort();
    printf("%ld\n", strtol(text, NULL, 10));
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 2 || pthread_create(&thread, NULL, churns, NULL) != 0)
        return 2;
    host_buffers();
    while (!has_started)
        sched_yield();
    bool shares_heap = strcmp(argv[1], "deepbind") == 0;
    void *plugin = shares_heap ? dlopen("direct_plugin.so", RTLD_NOW | RTLD_DEEPBIND)
                   : strcmp(argv[1], "own") == 0
                       ? dlopen("jemalloc_plugin.so", RTLD_NOW)
                       : dlmopen(LM_ID_NEWLM, "direct_plugin.so", RTLD_NOW);
    if (plugin == NULL)
        return puts(dlerror()), 1;
    void (*release)(void *) = dlsym(plugin, "plugin_release");
    is_done = true;
    pthread_join(thread, NULL);
    for (int i = 0; i < 90; i++)
        (shares_heap ? release : free)(buffers[i]);
    ((void (*)(void))dlsym(plugin, "plugin_keep"))();
    for (int i = 0; i < 200; i++) {
        ((void (*)(void))dlsym(plugin, "plugin_run_thread"))();
        if (i == 9 || i == 199)
            print_size();
    }
    return 0;
}
