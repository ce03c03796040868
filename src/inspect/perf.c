#include "inspect/perf.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "arch/remote.h"
#include "base/clock.h"
#include "inspect/target.h"

enum {
    LARGEST_RING = 16 << 20,
    FIRST_RING = 4 << 20,
    USUAL_RING = 512 << 10, /* What the kernel lets any user lock for each CPU. */
    SMALLEST_RING = 64 << 10,
    ALL_RINGS = 64 << 20,
    LEAST_SAMPLES_IN_RING = 16,
    LARGEST_STACK = 63 << 10, /* A record's size has 16 bits. */
};

struct perf_ring {
    int cpu, fd;
    struct perf_event_mmap_page *page; /* The data follows. */
    uint64_t head, tail;
};

struct perf_counter {
    int fd;
    bool is_first; /* Of its thread's, and the one that is not inherited. */
};

struct perf_session {
    struct perf_event_attr sampling;
    size_t ring_size;
    VEC(struct perf_ring) rings;
    VEC(struct pollfd) awaited; /* The rings, and one for the caller. */
    VEC(struct perf_counter) events;
    size_t kept_events;                    /* By the last perf_close_ended. */
    struct map root_tids;                  /* By event id. */
    uint64_t joined[(UINT16_MAX + 1) / 8]; /* A record that wraps around its ring's end. */
};

static int open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct perf_event_attr idle_event(void)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
}

static bool can_open(struct perf_event_attr attributes, pid_t tid)
{
    int fd = open_event(&attributes, tid, -1);
    return fd >= 0 && close(fd) == 0;
}

bool perf_is_allowed(pid_t tid)
{
    return can_open(idle_event(), tid);
}

static void unmap_rings(struct perf_session *session)
{
    int cause = errno;
    VEC_EACH (ring, &session->rings) {
        if (ring->page != MAP_FAILED)
            munmap(ring->page, getpagesize() + session->ring_size);
        close(ring->fd);
    }
    session->rings.count = 0;
    errno = cause;
}

/* The rings belong to idle events of our own, so that they outlast any thread that is sampled. */
static bool map_rings(struct perf_session *session, int cpus)
{
    struct perf_event_attr owner = idle_event();
    owner.disabled = owner.watermark = 1;
    owner.wakeup_watermark = session->ring_size / 4;
    for (int cpu = 0; cpu < cpus; cpu++) {
        int fd = open_event(&owner, getpid(), cpu);
        if (fd < 0 && errno == ENODEV)
            continue; /* It is offline. */
        if (fd < 0)
            return false;
        void *page = mmap(NULL, getpagesize() + session->ring_size, PROT_READ | PROT_WRITE,
                          MAP_SHARED, fd, 0);
        VEC_PUSH(&session->rings, {cpu, fd, page, 0, 0});
        if (page == MAP_FAILED)
            return false;
    }
    return true;
}

static struct perf_event_attr sampling_event(int64_t period_ns, size_t ring_size)
{
    struct perf_event_attr event = idle_event();
    event.exclude_kernel = 0;
    event.exclude_kernel = !can_open(event, 0);
    event.config = period_ns != 0 ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_DUMMY;
    event.sample_period = period_ns;
    event.sample_type = PERF_SAMPLE_FIELDS;
    event.exclude_callchain_kernel = event.exclude_kernel;
    event.sample_regs_user = arch_perf_register_mask();
    size_t stack_size = ring_size / LEAST_SAMPLES_IN_RING;
    event.sample_stack_user = stack_size < LARGEST_STACK ? stack_size : LARGEST_STACK;
    event.inherit = event.sample_id_all = 1;
    event.mmap = event.mmap2 = event.comm = event.comm_exec = event.task = 1;
    return event;
}

struct perf_session *perf_open(int64_t period_ns, bool leaves_room)
{
    struct perf_session *session = xcalloc(1, sizeof *session);
    int cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
    session->ring_size = FIRST_RING;
    /* Half a second of samples, for when this process is kept from the CPU. */
    while (session->ring_size < LARGEST_RING && period_ns != 0 &&
           (int64_t)session->ring_size / LARGEST_STACK < NS_PER_S / 2 / period_ns)
        session->ring_size *= 2;
    while (session->ring_size > USUAL_RING && session->ring_size * cpus > ALL_RINGS)
        session->ring_size /= 2;
    /* Rings of twice the size are tried first, and given up. */
    while (leaves_room && session->ring_size > SMALLEST_RING) {
        leaves_room = !map_rings(session, cpus);
        unmap_rings(session);
        session->ring_size /= 2;
    }
    while (!map_rings(session, cpus)) {
        unmap_rings(session);
        if ((errno != EPERM && errno != ENOMEM) || session->ring_size == SMALLEST_RING) {
            perf_close(session);
            return NULL;
        }
        session->ring_size /= 2;
    }
    session->sampling = sampling_event(period_ns, session->ring_size);
    VEC_EACH (ring, &session->rings)
        VEC_PUSH(&session->awaited, {ring->fd, POLLIN, 0});
    VEC_PUSH(&session->awaited, {-1, POLLIN, 0});
    return session;
}

static struct perf_event_attr with_event(struct perf_event_attr attributes,
                                         const struct event_spec *event)
{
    attributes.type = event->type;
    attributes.config = event->config;
    attributes.sample_period = event->period;
    return attributes;
}

bool perf_check_event(const struct event_spec *event, struct error *err)
{
    if (!perf_is_allowed(0)) {
        struct buffer why = {0};
        target_put_perf_refusal(&why, errno);
        error_set(err, "cannot sample %s: %s", event->name, buffer_text(&why));
        buffer_free(&why);
        return false;
    }
    struct perf_event_attr attributes = with_event(sampling_event(0, SMALLEST_RING), event);
    attributes.disabled = 1;
    if (event->is_kernel_only && attributes.exclude_kernel)
        return error_set(err,
                         "cannot sample %s: they happen in the kernel, which this user may not "
                         "see; run sonde with sudo, or `sudo sysctl kernel.perf_event_paranoid=1`",
                         event->name);
    if (can_open(attributes, 0))
        return true;
    if (errno != ENOENT && errno != EOPNOTSUPP && errno != ENODEV && errno != EINVAL)
        return error_set_errno(err, "cannot sample %s", event->name);
    return error_set(
        err,
        "cannot sample %s: this machine has no counter for it. A virtual machine needs "
        "its host to pass counters through; page-faults needs none",
        event->name);
}

struct perf_session *perf_open_event(const struct event_spec *event, bool waits_for_exec)
{
    enum { STACK_SIZE = 16 << 10 }; /* Events come in bursts, so a ring must hold many. */
    struct perf_session *session = perf_open(0, true);
    if (session == NULL)
        return NULL;
    session->sampling = with_event(session->sampling, event);
    session->sampling.sample_stack_user = STACK_SIZE;
    session->sampling.disabled = session->sampling.enable_on_exec = waits_for_exec;
    return session;
}

int64_t perf_total(const struct perf_session *session)
{
    int64_t total = 0, count;
    VEC_EACH (event, &session->events)
        total += read(event->fd, &count, sizeof count) == sizeof count ? count : 0;
    return total;
}

bool perf_sees_kernel(const struct perf_session *session)
{
    return !session->sampling.exclude_kernel;
}

bool perf_add_thread(struct perf_session *session, pid_t tid)
{
    /* The kernel swaps events between a thread and a child that has inherited them all, and a child
     * that ends takes the begun period with it. One event that is not inherited prevents that. */
    struct perf_event_attr own = idle_event();
    own.disabled = 1;
    int own_fd = open_event(&own, tid, -1);
    if (own_fd < 0)
        return false;
    VEC_PUSH(&session->events, {own_fd, true});
    VEC_EACH (ring, &session->rings) {
        int fd = open_event(&session->sampling, tid, ring->cpu);
        if (fd < 0)
            return false;
        VEC_PUSH(&session->events, {fd, false});
        uint64_t id;
        if (ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0 ||
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
            return false;
        map_insert(&session->root_tids, id)->value = tid;
    }
    return true;
}

void perf_close_ended(struct perf_session *session)
{
    size_t count = session->events.count, kept = 0;
    if (count < 2 * session->kept_events)
        return;
    const struct perf_counter *events = session->events.items;
    bool has_ended = false;
    for (size_t i = 0; i < count; i++) {
        /* One that has a ring hangs up once its thread and those that inherited it are gone. */
        if (events[i].is_first)
            has_ended = i + 1 == count || poll(&(struct pollfd){events[i + 1].fd, 0, 0}, 1, 0) > 0;
        if (has_ended)
            close(events[i].fd);
        else
            session->events.items[kept++] = events[i];
    }
    session->events.count = session->kept_events = kept;
}

void perf_wait(struct perf_session *session, int fd, int timeout_ms)
{
    session->awaited.items[session->awaited.count - 1].fd = fd;
    poll(session->awaited.items, session->awaited.count, timeout_ms);
}

static const void *ring_at(const struct perf_session *session, const struct perf_ring *ring,
                           uint64_t position)
{
    return (const char *)ring->page + ring->page->data_offset + position % session->ring_size;
}

static struct perf_event_header next_header(const struct perf_session *session,
                                            const struct perf_ring *ring)
{
    return *(const struct perf_event_header *)ring_at(session, ring, ring->tail);
}

static struct perf_ring *oldest_ring(struct perf_session *session)
{
    struct perf_ring *oldest = NULL;
    uint64_t oldest_ns = 0;
    VEC_EACH (ring, &session->rings) {
        if (ring->tail == ring->head)
            continue;
        size_t offset = perf_record_time_offset(next_header(session, ring));
        uint64_t time_ns = *(const uint64_t *)ring_at(session, ring, ring->tail + offset);
        if (oldest == NULL || time_ns < oldest_ns) {
            oldest = ring;
            oldest_ns = time_ns;
        }
    }
    return oldest;
}

/* Until none moves, so that a record is not read before its cause in another ring. */
static void read_heads(struct perf_session *session)
{
    enum { MOST_PASSES = 4 };
    bool has_moved = true;
    for (int pass = 0; pass < MOST_PASSES && has_moved; pass++) {
        has_moved = false;
        VEC_EACH (ring, &session->rings) {
            /* Pairs with the kernel's store after it has written the records. */
            uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
            has_moved |= head != ring->head;
            ring->head = head;
        }
    }
}

void perf_read(struct perf_session *session,
               void (*take)(void *context, const struct perf_record *record), void *context)
{
    read_heads(session);
    /* The kernel reports a loss only with its next record, which may never come. */
    VEC_EACH (ring, &session->rings)
        if (session->ring_size - (ring->head - ring->tail) <
            session->sampling.sample_stack_user + (size_t)getpagesize())
            take(context, &(struct perf_record){.what = PERF_LOST});
    for (struct perf_ring *ring; (ring = oldest_ring(session)) != NULL;) {
        size_t size = next_header(session, ring).size;
        size_t before_end = session->ring_size - ring->tail % session->ring_size;
        const void *bytes = ring_at(session, ring, ring->tail);
        if (size > before_end) {
            memcpy((char *)session->joined + before_end, ring_at(session, ring, 0),
                   size - before_end);
            bytes = memcpy(session->joined, bytes, before_end);
        }
        struct perf_record record;
        if (perf_record_read(bytes, size, &record)) {
            record.root_tid = (pid_t)map_value(&session->root_tids, record.event_id);
            take(context, &record);
        }
        ring->tail += size;
        /* The record is read before the kernel may write over it. */
        __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    }
}

void perf_close(struct perf_session *session)
{
    if (session == NULL)
        return;
    VEC_EACH (event, &session->events)
        close(event->fd);
    unmap_rings(session);
    VEC_FREE(&session->rings);
    VEC_FREE(&session->awaited);
    VEC_FREE(&session->events);
    map_free(&session->root_tids);
    free(session);
}
