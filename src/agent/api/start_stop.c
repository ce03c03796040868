/* Starting, stopping and the rates. */
#include <errno.h>

#include "agent/api/public.h"
#include "agent/hooks/entries.h"
#include "agent/os/link_map.h"
#include "agent/start/environment.h"
#include "agent/start/failure.h"
#include "agent/start/launch.h"
#include "agent/start/lifecycle.h"
#include "agent/start/request.h"

static void warn_of_link_order(bool sees_malloc)
{
    static bool has_warned;
    if (has_warned)
        return;
    has_warned = true;
    if (!calls_reach_agent(libc_own_name()))
        failure_warn("libsonde.so comes after libc, so allocations, locks and waits go unseen: ",
                     "link the program itself with -lsonde, or use `sonde run`");
    else if (!sees_malloc && rates.heap_rate != 0)
        failure_warn("another malloc comes before libsonde.so, so the heap profile misses it: ",
                     "link the allocator as a shared library after -lsonde -Wl,--no-as-needed");
}

static bool configure(const char *settings)
{
    struct wire_session session;
    struct collector_answer *answer = request_about(WIRE_ASK_CONFIGURE, settings);
    bool is_taken = answer != NULL && (wire_session_parse(answer->body, &session) ||
                                       FAIL(EPROTO, "the `sonde` program is of another release"));
    answer_free(answer);
    if (is_taken) {
        lifecycle_take_rates(&session);
        lifecycle_rates_changed(0);
    }
    return is_taken;
}

static bool start(const char *settings)
{
    /* A program that stopped while under `sonde run` goes back to that. */
    const struct wire_session *inherited = lifecycle_inherited_session();
    if (recording_now() == NULL && inherited != NULL &&
        lifecycle_begin(inherited, WIRE_HELLO_START))
        environment_follow(inherited);
    if (recording_now() != NULL) {
        if (configure(settings))
            return true;
        if (failure_code() != ECONNREFUSED)
            return false;
    }

    struct wire_session session;
    lifecycle_end();
    if (launch_collector(settings, &session) && lifecycle_begin(&session, WIRE_HELLO_START))
        return true;
    lifecycle_end();
    return false;
}

int sonde_start(const char *settings)
{
    agent_start();
    lifecycle_lock();
    bool has_started = start(settings != NULL ? settings : "");
    lifecycle_unlock();
    if (has_started)
        warn_of_link_order(calls_reach_agent(libc_own_name()) && entries_hook_at_start());
    return failure_result(has_started);
}

int sonde_stop(void)
{
    lifecycle_lock();
    struct recording *recording = recording_now();
    lifecycle_end();
    struct iovec no_parts[WIRE_REQUEST_PARTS] = {0};
    bool is_done =
        recording == NULL || answer_free(request_send(recording, WIRE_ASK_STOP, no_parts));
    lifecycle_unlock();
    return failure_result(is_done);
}

int sonde_is_recording(void)
{
    return recording_now() != NULL;
}

const char *sonde_last_error(void)
{
    return failure_message();
}

static int64_t set_rate(enum rate rate, int64_t value)
{
    agent_start();
    if (value < 0)
        return rates.all[rate];
    lifecycle_lock();
    int64_t previous = atomic_exchange(&rates.all[rate], value);
    lifecycle_rates_changed(RATE_BIT(rate));
    lifecycle_unlock();
    return previous;
}

int sonde_set_cpu_hz(int hz)
{
    return (int)set_rate(RATE_CPU, hz);
}

int64_t sonde_set_heap_rate(int64_t bytes)
{
    return set_rate(RATE_HEAP, bytes);
}

int sonde_set_mutex_fraction(int fraction)
{
    return (int)set_rate(RATE_MUTEX, fraction);
}

int64_t sonde_set_block_rate(int64_t nanoseconds)
{
    return set_rate(RATE_BLOCK, nanoseconds);
}
