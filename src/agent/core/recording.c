/* Signal-safe. */
#include "agent/core/recording.h"

#include <linux/futex.h>
#include <string.h>

#include "agent/os/kernel_clock.h"

struct recording_page recording_page;
HOT_DATA struct live_rates rates;

SAMPLE_PATH int64_t rates_tick(void)
{
    static HOT_DATA _Atomic int64_t known;
    int64_t tick = atomic_load_explicit(&known, memory_order_relaxed);
    if (tick == 0) {
        struct timespec resolution = {.tv_nsec = 4000000};
        KERNEL(clock_getres, CLOCK_MONOTONIC_COARSE, &resolution);
        tick = resolution.tv_nsec;
        atomic_store_explicit(&known, tick, memory_order_relaxed);
    }
    return tick;
}

SAMPLE_PATH int64_t rates_cpu_period(void)
{
    int64_t hz = rates.cpu_hz;
    if (hz <= 0)
        return 0;
    return SECOND_NS / hz > rates_tick() ? SECOND_NS / hz : rates_tick();
}

void rates_publish(const struct recording *recording)
{
    struct wire_header *header = recording->segment.header;
    int64_t period_ns = rates_cpu_period();
    for (int rate = 0; rate < RATE_COUNT; rate++)
        header->rates.all[rate] =
            rate == RATE_CPU && period_ns != 0 ? SECOND_NS / period_ns : rates.all[rate];
}

uint32_t rates_mutex_fraction(const struct recording *recording)
{
    uint32_t raised = recording->segment.header->mutex_override;
    return raised != 0 && !(rates.chosen & RATE_BIT(RATE_MUTEX)) ? raised
                                                                 : (uint32_t)rates.mutex_fraction;
}

void recording_ring_doorbell(const struct recording *recording)
{
    _Atomic uint32_t *doorbell = &recording->segment.header->doorbell;
    if (*doorbell != 0 && atomic_exchange(doorbell, 0) != 0)
        KERNEL(futex, doorbell, FUTEX_WAKE, INT32_MAX);
}

static bool is_closed(struct recording *recording)
{
    if (atomic_load_explicit(&recording->segment.header->closed, memory_order_relaxed) == 0)
        return false;
    atomic_compare_exchange_strong(&recording_page.current, &recording, NULL);
    return true;
}

static NOINLINE void *wait_for_room(struct recording *recording, size_t size, uint64_t limit)
{
    struct wire_header *header = recording->segment.header;
    uint32_t beat = header->heartbeat;
    if (recording->stalled_heartbeat == beat + 1)
        return NULL;

    /* Pauses are counted, not timed, so that stopping the whole job with Ctrl-Z loses nothing. */
    enum { PAUSES_PER_SECOND = 20, MAX_PAUSES = 12 * WIRE_STALL_TIMEOUT_S * PAUSES_PER_SECOND };
    const struct timespec pause = {.tv_nsec = SECOND_NS / PAUSES_PER_SECOND};
    void *body = NULL;
    header->writers_waiting++;
    for (int still = 0, pauses = 0; body == NULL && recording_now() == recording; pauses++) {
        if (still == WIRE_STALL_TIMEOUT_S * PAUSES_PER_SECOND || is_closed(recording)) {
            recording->stalled_heartbeat = beat + 1;
            break;
        }
        if (pauses == MAX_PAUSES)
            break;
        recording_ring_doorbell(recording);
        KERNEL(futex, &header->heartbeat, FUTEX_WAIT, beat, &pause);
        uint32_t latest = header->heartbeat;
        still = latest == beat ? still + 1 : 0;
        beat = latest;
        body = wire_ring_claim(&recording->segment.ring, size, limit);
    }
    header->writers_waiting--;
    return body;
}

SAMPLE_PATH void *record_claim(struct recording *recording, size_t size, enum priority priority)
{
    static HOT_DATA uint8_t sixteenths[] = {
        [PRIORITY_WAITS] = 11, [PRIORITY_HEAP] = 13, [PRIORITY_FREES] = 14, [PRIORITY_VITAL] = 16};
    if (is_closed(recording))
        return NULL;
    uint64_t limit = recording->segment.ring.capacity / 16 * sixteenths[priority];
    void *body = wire_ring_claim(&recording->segment.ring, size, limit);
    if (UNLIKELY(body == NULL) && rates.heap_rate == 1 &&
        (priority == PRIORITY_HEAP || priority == PRIORITY_FREES))
        return wait_for_room(recording, size, limit);
    return body;
}

SAMPLE_PATH void record_commit(const struct recording *recording, void *body, size_t size,
                               enum wire_type type, uint32_t tid)
{
    wire_ring_commit(body, size, type, tid);
    if (wire_ring_used(&recording->segment.ring) >= recording->segment.ring.capacity / 4)
        recording_ring_doorbell(recording);
}

bool record_send(struct recording *recording, enum wire_type type, uint32_t tid, const void *body,
                 size_t size, enum priority priority)
{
    void *claimed = record_claim(recording, size, priority);
    if (claimed != NULL)
        record_commit(recording, memcpy(claimed, body, size), size, type, tid);
    return claimed != NULL;
}

void record_sample(struct recording *recording, enum kind_id kind, uint32_t tid,
                   struct wire_origin origin, int64_t count, int64_t amount)
{
    struct wire_sample sample = {origin, count, amount, kind, 0};
    if (!record_send(recording, WIRE_SAMPLE, tid, &sample, sizeof sample, PRIORITY_VITAL))
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}
