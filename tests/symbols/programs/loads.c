/* usage: loads HOW ARGUMENT…  Loads libraries in one of the ways below. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (library == NULL) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return library;
}

static void work_in(void *library)
{
    ((void (*)(void))dlsym(library, "outer"))();
    dlclose(library);
}

static void from_memfd(const char *path, const char *folder)
{
    int fd = memfd_create("packed", 0);
    char name[64];
    sendfile(fd, open(path, O_RDONLY), NULL, 1 << 30);
    snprintf(name, sizeof name, "%s/%d", folder, fd);
    work_in(load(name));
}

/* Library N allocates N bytes more than FIRST_SIZE. */
static void numbered(int count, int rounds, int unloads)
{
    enum { FIRST_SIZE = 100 };
    for (int i = 0; i < count * rounds; i++) {
        char name[32];
        snprintf(name, sizeof name, "./%d.so", i % count);
        void *library = load(name);
        ((void (*)(size_t))dlsym(library, "allocate"))(FIRST_SIZE + i % count);
        if (unloads)
            dlclose(library);
    }
}

static void *wait_for_lock(void *lock)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + 20000000) / 1000000000;
    end.tv_nsec = (end.tv_nsec + 20000000) % 1000000000;
    pthread_mutex_timedlock(lock, &end);
    return NULL;
}

/* The lock is awaited twice, and the library is somewhere else the second time. */
static void moved(const char *path)
{
    for (int i = 0; i < 2; i++) {
        void *library = load(path);
        pthread_mutex_t *lock = dlsym(library, "plugin_lock");
        Dl_info place;
        dladdr(lock, &place);
        pthread_t waiter;
        pthread_mutex_lock(lock);
        pthread_create(&waiter, NULL, wait_for_lock, lock);
        pthread_join(waiter, NULL);
        dlclose(library);
        if (mmap(place.dli_fbase, (char *)lock - (char *)place.dli_fbase, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
            exit(1);
    }
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    if (strcmp(how, "plainly") == 0) {
        work_in(load(argv[2]));
    } else if (strcmp(how, "memfd") == 0) {
        from_memfd(argv[2], argv[3]);
    } else if (strcmp(how, "deleted") == 0) {
        open(argv[2], O_RDONLY);
        void *library = load(argv[2]);
        unlink(argv[2]);
        work_in(library);
    } else if (strcmp(how, "renamed") == 0) {
        for (int i = 2; i < argc; i++) {
            rename(argv[i], "plugin.so");
            work_in(load("./plugin.so"));
        }
    } else if (strcmp(how, "moved") == 0) {
        moved(argv[2]);
    } else {
        numbered((int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10),
                 strcmp(how, "in-turn") == 0);
    }
    return 0;
}
