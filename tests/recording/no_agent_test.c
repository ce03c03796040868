/* A process that has no agent is stored, queried and followed to its end like any other. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/collector.h"
#include "collector/output/queries.h"
#include "unit.h"

static int64_t total(struct collector *collector, const char *name, pid_t pid)
{
    struct query query = {.name = name, .pid = pid};
    struct profile *profile = query_profile(collector->sources, query, NULL);
    int64_t sum = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        sum += profile_values(profile, i)[0];
    profile_destroy(profile);
    return sum;
}

TEST(process_without_an_agent_has_samples_threads_and_an_end)
{
    pid_t child = fork();
    if (child == 0)
        _exit((int)sleep(600));
    struct settings settings;
    settings_init(&settings);
    settings.wall = settings.trace = true;
    struct collector *collector =
        collector_create(&settings, (struct collector_host){.pid = child}, NULL, NULL);
    assert_true(collector_start(collector, NULL));

    struct store *store = collector->store;
    struct process *process = process_create(store->dictionary, child, "plain", "");
    struct sample_key key = {.pid = child, .process = process->name};
    store_lock(store);
    agents_add_process(&collector->sources->agents, process);
    store_count(store, KIND_CPU, &key, 3, 3e7);
    store_unlock(store);
    assert_int_equal(total(collector, "cpu", child), 3);
    assert_int_equal(total(collector, "threads", child), 1);
    assert_int_equal(collector_phase(collector), RECORDING_RUNNING);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(collector_phase(collector), RECORDING_OVER);
    assert_int_equal(total(collector, "cpu", child), 3);
    collector_stop(collector);
    collector_destroy(collector);
    settings_free(&settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(process_without_an_agent_has_samples_threads_and_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
