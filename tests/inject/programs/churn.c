/* churn THREADS: spends its life in malloc, dlopen and fork, on every thread. SIGTERM ends it, and
 * it prints its count of rounds. It aborts if anything fails. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inject/programs/common.h"

static atomic_int is_over;
static atomic_long rounds;
static int thread_count;

static void allocate(void)
{
    unsigned char *blocks[64];
    for (size_t i = 0; i < 64; i++)
        blocks[i] = memset(malloc(16 + i * i * 9), (int)i, 16);
    for (size_t i = 0; i < 64; i++) {
        if (blocks[i][15] != i)
            abort();
        free(blocks[i]);
    }
}

static void load(void)
{
    void *plugin = dlopen("./entered_plugin.so", RTLD_LAZY);
    if (plugin == NULL || dlsym(plugin, "leak_in_plugin") == NULL || dlclose(plugin) != 0)
        abort();
}

/* Only the child of a single thread may use the loader. */
static void fork_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        allocate();
        if (thread_count == 1)
            load();
        _exit(7);
    }
    if (waitpid(child, &status, 0) != child || status != 7 << 8)
        abort();
}

static void *churn(void *unused)
{
    for (; !is_over; rounds++) {
        for (int i = 0; i < 10; i++) {
            allocate();
            load();
        }
        fork_child();
    }
    return unused;
}

static void end(int number)
{
    is_over = number;
}

int main(int argc, char **argv)
{
    pthread_t threads[16];
    thread_count = argc > 1 ? (int)strtol(argv[1], NULL, 10) % 16 : 1;
    signal(SIGTERM, end);
    for (int i = 1; i < thread_count; i++)
        threads[i] = start(churn);
    puts("did start");
    fflush(stdout);
    churn(NULL);
    for (int i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("rounds %ld\n", rounds);
    return 0;
}
