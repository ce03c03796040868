/* Uses of what the agent also draws on, which must work under it as they do bare. */
#include <dlfcn.h>
#include <fenv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/programs/scenes.h"

/* Root is exempt from these limits. Each run has a user of its own, to share no count. */
static void give_up_root(void)
{
    CHECK(geteuid() != 0 || setuid(2000000 + getpid()) == 0 || setuid(65534) == 0);
}

static long locked_kb(void)
{
    char text[4096] = {0};
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status != NULL && fread(text, 1, sizeof text - 1, status) > 0 && fclose(status) == 0);
    return strtol(strstr(text, "VmLck:") + strlen("VmLck:"), NULL, 10);
}

static void lock_all_memory(void)
{
    enum { LIMIT = 6 << 20, OWN_SIZE = 1 << 20 };
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}) != 0)
        _exit(CANNOT_PLAY);
    give_up_root();
    char *too_much = map_anonymous(LIMIT, PROT_READ);
    CHECK(mlockall(MCL_CURRENT) == -1 && errno == ENOMEM && locked_kb() == 0);
    CHECK(munmap(too_much, LIMIT) == 0);

    char *own = map_anonymous(OWN_SIZE, PROT_READ | PROT_WRITE);
    errno = EDOM;
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && errno == EDOM);
    /* The kernel refuses to discard locked pages. */
    CHECK(madvise(own, OWN_SIZE, MADV_DONTNEED) == -1 && errno == EINVAL);
    CHECK(madvise(map_anonymous(4096, PROT_READ), 4096, MADV_DONTNEED) == -1 && errno == EINVAL);
}

static void *wait_for_ever(void *argument)
{
    pause();
    return argument;
}

static void start_small_threads(int count)
{
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 65536) == 0);
    while (count-- > 0)
        CHECK(pthread_create(&thread, &attributes, wait_for_ever, NULL) == 0);
}

/* As a real-time program does, under the usual limit. Some threads come before, and some after. */
static void lock_memory_with_threads(void)
{
    enum { LIMIT = 8 << 20 };
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}) != 0)
        _exit(CANNOT_PLAY);
    give_up_root();
    start_small_threads(32);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    long before_kb = locked_kb();
    start_small_threads(32);
    CHECK(locked_kb() - before_kb < 32 * 80);
}

/* With room for the agent's memory too, that must still not use the room up. */
static void lock_memory_with_room(void)
{
    if (mlockall(MCL_CURRENT) != 0 || geteuid() != 0)
        _exit(CANNOT_PLAY);
    CHECK(locked_kb() < 6 << 10);
}

static bool pass_descriptor(int socket)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    struct msghdr message = {.msg_iov = &(struct iovec){"x", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, 0) == 1;
}

/* The test stops the collector at the first line, so that it takes no child's segment. */
static void pass_descriptors_after_many_forks(void)
{
    enum { LIMIT = 100 };
    char go;
    CHECK(write(STDERR_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &go, 1) == 1);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    give_up_root();
    for (int i = 0; i < LIMIT + 20; i++) {
        pid_t child = fork();
        struct rlimit limit;
        if (child == 0)
            _exit(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == LIMIT ? 7 : 1);
        expect_exit(child, 7);
    }
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    dprintf(STDERR_FILENO, "sending %s\n", pass_descriptor(ends[0]) ? "worked" : "failed");
}

/* A second libc numbers its keys from 0 again, but keeps their values in the same place. */
static void keys_in_another_namespace(void)
{
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(libc != NULL);
    __typeof__(pthread_key_create) *create = dlsym(libc, "pthread_key_create");
    __typeof__(pthread_getspecific) *get = dlsym(libc, "pthread_getspecific");
    for (int i = 0; i < 16; i++) {
        pthread_key_t key;
        CHECK(create(&key, NULL) == 0 && get(key) == NULL);
    }
}

static void *sleep_a_little(void *argument)
{
    CHECK(usleep(100) == 0);
    return argument;
}

static void without_the_counter(void)
{
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) != 0)
        _exit(CANNOT_PLAY);
    earn_samples();
    join_thread(start_thread(sleep_a_little, NULL));
}

static void floating_point_flags(void)
{
    CHECK(feclearexcept(FE_ALL_EXCEPT) == 0);
    for (int i = 0; i < 1000; i++)
        mixed_work();
    CHECK(fetestexcept(FE_ALL_EXCEPT) == 0);
}

/* The header forbids it, but glibc takes it to mean no limit. */
static void lock_without_a_deadline(void)
{
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    int (*volatile take)(pthread_rwlock_t *, const struct timespec *) = pthread_rwlock_timedrdlock;
    CHECK(take(&lock, NULL) == 0); /* NOLINT(clang-analyzer-core.NonNullParamChecker) */
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"lock_all_memory", lock_all_memory},
        {"lock_memory_with_threads", lock_memory_with_threads},
        {"lock_memory_with_room", lock_memory_with_room},
        {"pass_descriptors_after_many_forks", pass_descriptors_after_many_forks},
        {"keys_in_another_namespace", keys_in_another_namespace},
        {"floating_point_flags", floating_point_flags},
        {"lock_without_a_deadline", lock_without_a_deadline},
        {"without_the_counter", without_the_counter},
    };
    return play_scene(scenes, COUNT(scenes), argv[argc - 1]);
}
