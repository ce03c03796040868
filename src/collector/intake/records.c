#include "collector/intake/records.h"

#include <ctype.h>
#include <string.h>

#include "collector/intake/clocks.h"
#include "collector/output/profiles.h"
#include "collector/state.h"

enum { MAX_RESOURCES = 64, MAX_RESOURCE_NAME = 64 };

static bool is_whole(const struct wire_record *record)
{
    static const size_t sizes[WIRE_TYPE_COUNT] = {
        [WIRE_OBJECT] = sizeof(struct wire_object),
        [WIRE_STACK] = sizeof(struct wire_stack),
        [WIRE_LABEL] = sizeof(struct wire_label),
        [WIRE_THREAD_NAME] = sizeof(struct wire_thread_name),
        [WIRE_THREAD_CREATE] = sizeof(struct wire_thread_create),
        [WIRE_THREAD_START] = sizeof(struct wire_thread_start),
        [WIRE_THREAD_END] = sizeof(struct wire_thread_end),
        [WIRE_FORK] = sizeof(struct wire_fork),
        [WIRE_CPU] = sizeof(struct wire_cpu),
        [WIRE_ALLOC] = sizeof(struct wire_alloc),
        [WIRE_FREE] = sizeof(struct wire_free),
        [WIRE_UNFREE] = sizeof(struct wire_free),
        [WIRE_RESOURCE] = sizeof(struct wire_resource),
        [WIRE_CONTENTION] = sizeof(struct wire_contention),
        [WIRE_WAIT] = sizeof(struct wire_wait),
        [WIRE_WAKE] = sizeof(struct wire_wake),
        [WIRE_TAKE] = sizeof(struct wire_wake),
        [WIRE_SUMS] = sizeof(struct wire_sums),
        [WIRE_MARK] = sizeof(struct wire_mark),
        [WIRE_FIBER] = sizeof(struct wire_fiber),
        [WIRE_CLOCKS] = sizeof(struct wire_thread_end),
    };
    return record->type < WIRE_TYPE_COUNT && sizes[record->type] != 0 &&
           record->size >= sizes[record->type];
}

bool record_prepare(const struct feed *feed, struct wire_record *record)
{
    if (!is_whole(record))
        return false;
    clocks_convert_record(record, feed->clock_offset_ns);
    return true;
}

static bool is_amount(int64_t value)
{
    return value >= 0 && value < FEED_MAX_AMOUNT;
}

static bool take_cpu(struct collector *collector, struct feed *feed, uint32_t tid,
                     const struct wire_cpu *cpu)
{
    /* One thread cannot have run for longer than its process has been recorded. */
    double spent_ns = (double)cpu->period_ns * (double)cpu->periods;
    if (cpu->period_ns <= 0 ||
        spent_ns > (double)(collector->now_ns - feed->process.start_ns + 60 * NS_PER_S))
        return false;
    struct tally_key key = process_key(&feed->process, tid, &cpu->origin);
    collector_count(collector, TALLY_CPU, &key, (double)cpu->periods, spent_ns);
    struct ledger *ledger = &collector->ledger;
    ledger->cpu_stacks++;
    ledger->cpu_sampled_ns += spent_ns;
    ledger->cpu_truncated_ns += catalog_stack_is_truncated(key.stack) ? spent_ns : 0;
    feed->cpu_ns += (int64_t)spent_ns;
    feed->was_busy = true;
    return true;
}

static bool take_alloc(struct collector *collector, struct feed *feed, uint32_t tid,
                       const struct wire_alloc *alloc)
{
    if (!is_amount((int64_t)alloc->size) || !is_amount((int64_t)alloc->rate))
        return false;
    struct tally_key key = process_key(&feed->process, tid, &alloc->origin);
    key.detail = alloc->size;
    heap_allocate(&collector->heap, feed->owner, TALLY_HEAP, alloc->key, &key,
                  heap_unsample(alloc->size, alloc->rate));
    feed->was_busy = true;
    return true;
}

/* A resource's name becomes a file's and a route's. Returns its text id, or 0 for one too many. */
static uint32_t name_resource(struct collector *collector, const char *given)
{
    char name[MAX_RESOURCE_NAME + 2] = "";
    size_t length = strnlen(given, MAX_RESOURCE_NAME);
    for (size_t i = 0; i < length; i++) {
        bool is_kept = isalnum((unsigned char)given[i]) || (i > 0 && strchr(".-", given[i]));
        name[i] = (char)(is_kept ? given[i] : '_');
    }
    if (length == 0 || profiles_name_is_taken(name))
        name[length] = '_';

    uint32_t id = catalog_add_text(collector->catalog, name);
    const char *kept = catalog_text(collector->catalog, id);
    VEC_EACH (known, &collector->resources)
        if (*known == kept)
            return id;
    if (collector->resources.count == MAX_RESOURCES || strcmp(kept, name) != 0) {
        collector_warn(collector, "Only the program's first %zu resource profiles were recorded.",
                       collector->resources.count);
        return 0;
    }
    VEC_PUSH(&collector->resources, kept);
    return id;
}

static bool take_resource(struct collector *collector, struct feed *feed, uint32_t tid,
                          const struct wire_resource *resource)
{
    if (resource->amount <= -FEED_MAX_AMOUNT || resource->amount >= FEED_MAX_AMOUNT)
        return false;
    struct tally_key key = process_key(&feed->process, tid, &resource->origin);
    key.word = name_resource(collector, resource->name);
    if (key.word != 0)
        heap_allocate(&collector->heap, feed->owner, TALLY_RESOURCES, resource->key, &key,
                      (struct tally_pair){1, (double)resource->amount});
    return true;
}

static bool is_on_lock(uint32_t reason)
{
    return reason == WIRE_ON_MUTEX || reason == WIRE_ON_RWLOCK || reason == WIRE_ON_SPINLOCK ||
           reason == WIRE_ON_CUSTOM || reason == WIRE_ON_FUTEX;
}

static struct tally_key wait_key(struct feed *feed, uint32_t tid, const struct wire_origin *origin,
                                 uint32_t reason, uint64_t object)
{
    struct tally_key key = process_key(&feed->process, tid, origin);
    key.reason = reason;
    key.detail = is_on_lock(reason) ? process_locate(&feed->process, object) : 0;
    return key;
}

static bool take_contention(struct collector *collector, struct feed *feed, uint32_t tid,
                            const struct wire_contention *contention)
{
    if (!is_amount(contention->delay_ns) || contention->reason >= WIRE_REASON_COUNT)
        return false;
    struct tally_key key =
        wait_key(feed, tid, &contention->origin, contention->reason, contention->lock);
    if (contention->reason == WIRE_ON_FUTEX)
        key.futex_stack = process_stack(&feed->process, contention->waiter_stack);
    collector_count(collector, TALLY_MUTEX, &key, contention->count, (double)contention->delay_ns);
    return true;
}

static bool take_wait(struct collector *collector, struct feed *feed, uint32_t tid,
                      const struct wire_wait *wait)
{
    if (!is_amount(wait->duration_ns) || wait->block_rate_ns < 0 ||
        wait->reason >= WIRE_REASON_COUNT)
        return false;
    if (wait->block_rate_ns == 0 || wait->duration_ns == 0)
        return true;
    struct tally_key key = wait_key(feed, tid, &wait->origin, wait->reason, wait->object);
    if (wait->reason == WIRE_ON_FUTEX)
        key.futex_stack = key.stack;
    int64_t delay_ns =
        wait->duration_ns < wait->block_rate_ns ? wait->block_rate_ns : wait->duration_ns;
    collector_count(collector, TALLY_BLOCK, &key, (double)delay_ns / (double)wait->duration_ns,
                    (double)delay_ns);
    return true;
}

static void take_fork(struct collector *collector, struct feed *feed, const struct wire_fork *fork)
{
    collector->expected_children++;
    collector->expect_until_ns = collector->now_ns + FEED_GREETING_NS;
    if (fork->serial == 0)
        return;
    feed->expected_forks++;
    feed->last_fork_ns = collector->now_ns;
    heap_note_fork(feed->owner, fork->serial);
}

static void take_thread_create(struct collector *collector, struct feed *feed, uint32_t tid,
                               const struct wire_thread_create *create)
{
    struct tally_key key = process_key(&feed->process, tid, &create->origin);
    collector_count(collector, TALLY_THREADCREATE, &key, 1, 1);
}

/* False if its values are impossible. */
static bool count_record(struct collector *collector, struct feed *feed,
                         const struct wire_record *record)
{
    const void *body = record->body;
    switch (record->type) {
    case WIRE_CPU:
        return take_cpu(collector, feed, record->tid, body);
    case WIRE_ALLOC:
        return take_alloc(collector, feed, record->tid, body);
    case WIRE_RESOURCE:
        return take_resource(collector, feed, record->tid, body);
    case WIRE_CONTENTION:
        return take_contention(collector, feed, record->tid, body);
    case WIRE_WAIT:
        return take_wait(collector, feed, record->tid, body);
    case WIRE_FREE:
        heap_release(&collector->heap, feed->owner, record->tid,
                     ((const struct wire_free *)body)->key);
        return true;
    case WIRE_UNFREE:
        heap_unrelease(&collector->heap, feed->owner, record->tid,
                       ((const struct wire_free *)body)->key);
        return true;
    case WIRE_FORK:
        take_fork(collector, feed, body);
        return true;
    case WIRE_THREAD_CREATE:
        take_thread_create(collector, feed, record->tid, body);
        return true;
    default:
        process_define(&feed->process, record);
        return true;
    }
}

void record_take(struct collector *collector, struct feed *feed, const struct wire_record *record)
{
    if (!count_record(collector, feed, record))
        collector->ledger.lost[WIRE_LOST_OTHER]++;
    else if (record->type > WIRE_LABEL)
        TELL_PARTS(collector, record, &feed->process, record);
}
