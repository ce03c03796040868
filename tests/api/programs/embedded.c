/* Links the library, and plays the scene that its first argument names. */
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "agent/programs/clocks.h"
#include "sonde.h"

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != 0) {                                                                         \
            dprintf(STDERR_FILENO, "%s: %s\n", #call, sonde_last_error());                         \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

static const char *option;

static void write_profile(const char *name, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    MUST(sonde_write_profile(name, fd));
    close(fd);
}

static void idle(void)
{
    errno = EDOM;
    sonde_label_pop();
    sonde_label_push(NULL, NULL);
    sonde_region_end();
    sonde_gc_begin();
    sonde_alloc(&option, 1 << 30);
    sonde_free(&option);
    sonde_lock_wait_begin(&option);
    sonde_lock_wait_end(1);
    sonde_lock_release_end();
    sonde_fiber_end(sonde_fiber_create(NULL, NULL, NULL, 0));
    sonde_fiber_work_end();
    CHECK(sonde_resource_add("open_files", 1, 1) == 0 && sonde_stop() == 0 && errno == EDOM);
    CHECK(!sonde_is_recording() && sonde_set_mutex_fraction(-1) == 0 &&
          sonde_set_block_rate(-1) == 0);
    CHECK(sonde_write_profile("heap", STDOUT_FILENO) == -1 && errno == ENOTCONN);
    CHECK(strstr(sonde_last_error(), "sonde_start") != NULL);
    CHECK(sonde_resource_add("../heap", 1, 1) == -1 && errno == EINVAL);
    CHECK(sonde_resource_add("heap", 1, 1) == -1 && sonde_resource_add("flight", 1, 1) == -1);
}

static void start(void)
{
    if (sonde_start(option) != 0)
        dprintf(STDOUT_FILENO, "%s: %s\n", strerrorname_np(errno), sonde_last_error());
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD && dup(0) == 3);
}

static void closed_pipe(void)
{
    int ends[2];
    char byte;
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    MUST(sonde_start(""));
    CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
}

static void privilege(void)
{
    puts(getauxval(AT_SECURE) ? "raised" : "plain");
}

static void fractions(void)
{
    MUST(sonde_start(""));
    CHECK(sonde_set_mutex_fraction(-1) == 0);
    write_profile("heap", "/dev/null");
    CHECK(sonde_set_mutex_fraction(-1) == 5 && sonde_set_block_rate(-1) == 1000000);
    MUST(sonde_stop());

    MUST(sonde_start("output=first heap-rate=1M"));
    CHECK(sonde_set_mutex_fraction(0) == 5 && sonde_set_heap_rate(-1) == 1 << 20);
    write_profile("heap", "/dev/null");
    CHECK(sonde_set_mutex_fraction(-1) == 0);
    MUST(sonde_stop());
    CHECK(access("first/heap.pb.gz", R_OK) == 0);

    MUST(sonde_start("output=second"));
    CHECK(sonde_set_mutex_fraction(-1) == 0 && sonde_set_heap_rate(-1) == 512 << 10);
    CHECK(sonde_write_profile("heep", STDOUT_FILENO) == -1 && strstr(sonde_last_error(), "heep"));

    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    CHECK(sonde_write_profile("heap", ends[1]) == -1 && errno == EPIPE);
    MUST(sonde_stop());
}

/* The worker only computes between phases, so nothing but a signal can tell it of a start. */
static _Atomic int phase, finished;

/* Ends on a tick, so that all of the time has been sampled. */
static inline __attribute__((always_inline)) int64_t burn_whole(int64_t span_ns)
{
    int64_t used = burn(span_ns);
    return used + burn_to_tick();
}

NAMED static void unmeasured(void)
{
    burn_whole(MILLISECONDS(60));
}
NAMED static void first_part(void)
{
    report("first_part", burn_whole(MILLISECONDS(1000)));
}
NAMED static void second_part(void)
{
    report("second_part", burn_whole(MILLISECONDS(1000)));
}

static void *follow_phases(void *argument)
{
    void (*parts[])(void) = {unmeasured, first_part, unmeasured, unmeasured, second_part};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (int i = 0; i < (int)COUNT(parts); i++, finished++) {
        while (phase <= i)
            sched_yield();
        burn_to_tick();
        parts[i]();
    }
    return argument;
}

static void next_phase(void)
{
    for (phase++; finished < phase;)
        usleep(1000);
}

static void restart(void)
{
    pthread_t worker = start_thread(follow_phases, NULL);
    next_phase();
    MUST(sonde_start("cpu-hz=250"));
    next_phase();
    write_profile("cpu", "first.pb.gz");
    MUST(sonde_stop());
    next_phase();
    MUST(sonde_start("cpu-hz=0"));
    next_phase();
    CHECK(sonde_set_cpu_hz(250) == 0);
    next_phase();
    write_profile("cpu", "second.pb.gz");
    MUST(sonde_stop());
    join_thread(worker);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_arriving;

NAMED static void *inherit_labels(void *argument)
{
    report("inherited", burn_whole(MILLISECONDS(1000)));
    is_arriving = true;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return argument;
}

static void labels(void)
{
    sonde_label_push("tenant", "hidden");
    sonde_label_push("tenant", "Zürich 東京");
    pthread_mutex_lock(&mutex);
    pthread_t thread = start_thread(inherit_labels, NULL);
    for (int i = 0; i < 20000; i++)
        keep(malloc(5000));
    while (!is_arriving)
        usleep(1000);
    usleep(200000);
    pthread_mutex_unlock(&mutex);
    join_thread(thread);

    burn_to_tick();
    sonde_labels captured = sonde_labels_set(0);
    report("unlabelled", burn_whole(MILLISECONDS(400)));
    sonde_labels_set(captured);
    sonde_label_pop();
    sonde_label_push("step", "last");
    report("restored", burn_whole(MILLISECONDS(1000)));
}

static void many_labels(void)
{
    for (int i = 0; i < 200000; i++) {
        char value[16];
        snprintf(value, sizeof value, "%d", i);
        sonde_label_push("request", value);
        sonde_label_push("parity", i % 2 ? "odd" : "even");
        if (i % 100 < 2)
            keep(malloc(777));
        sonde_label_pop();
        sonde_label_pop();
    }
    CHECK(sonde_labels_get() == 0);
}

static atomic_flag own_lock = ATOMIC_FLAG_INIT;

NAMED static void *spin_for_lock(void *argument)
{
    int64_t begun = elapsed();
    sonde_lock_wait_begin(&own_lock);
    is_arriving = true;
    while (atomic_flag_test_and_set(&own_lock))
        continue;
    sonde_lock_wait_end(1);
    report("waited", elapsed() - begun);
    return argument;
}

NAMED static void hold_own_lock(void)
{
    atomic_flag_test_and_set(&own_lock);
    pthread_t thread = start_thread(spin_for_lock, NULL);
    while (!is_arriving)
        usleep(1000);
    usleep(500000);
    sonde_lock_release_begin(&own_lock);
    atomic_flag_clear(&own_lock);
    sonde_lock_release_end();
    join_thread(thread);
}

NAMED static void carve_blocks(char *arena)
{
    for (size_t i = 0; i < 10; i++)
        sonde_alloc(arena + 100 * i, 100);
    sonde_free(arena);
}

NAMED static void open_connections(void)
{
    for (int i = 0; i < 5; i++)
        MUST(sonde_resource_add("connections", i, 1));
    sonde_resource_remove("connections", 0);
    sonde_resource_remove("connections", 99);
}

NAMED static void custom(void)
{
    carve_blocks(malloc(4321));
    hold_own_lock();
    open_connections();
}

static void trace(void)
{
    MUST(sonde_start(NULL));
    MUST(sonde_trace_start());
    sonde_region_begin("measured part");
    sonde_log("half way");
    usleep(30000);
    sonde_region_end();
    MUST(sonde_write_trace(open("trace.sonde", O_WRONLY | O_CREAT, 0600)));
    MUST(sonde_stop());
}

static void abandon(void)
{
    MUST(sonde_trace_start());
}

int main(int argc, char **argv)
{
#define SCENE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(idle),      SCENE(start),       SCENE(fractions),  SCENE(restart),
                  SCENE(labels),    SCENE(many_labels), SCENE(custom),     SCENE(trace),
                  SCENE(privilege), SCENE(abandon),     SCENE(closed_pipe)};
    CHECK(argc >= 2);
    option = argv[2];
    for (size_t i = 0; i < COUNT(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
