#include "collector/intake/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/proc.h"
#include "collector/intake/clocks.h"
#include "collector/output/visibility.h"
#include "collector/state.h"

static const char *name_of(const struct feed *feed)
{
    return catalog_text(feed->process.catalog, feed->process.name);
}

/* Pidfds are a convenience, so they leave descriptors for greetings and files. */
int feed_watch_pid(int events, pid_t pid, void *data)
{
    static rlim_t most;
    struct rlimit limit;
    if (most == 0)
        most = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 2 : 512;
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = data};
    if (fd < 0 || ((rlim_t)fd < most && epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0))
        return fd;
    close(fd);
    return -1;
}

bool feed_pid_has_ended(pid_t pid)
{
    if (kill(pid, 0) != 0 && errno == ESRCH)
        return true;
    struct buffer status = {0};
    bool is_zombie = proc_read_file(pid, "status", &status) &&
                     strstr(buffer_text(&status), "\nState:\tZ") != NULL &&
                     strstr(buffer_text(&status), "\nThreads:\t1\n") != NULL;
    buffer_free(&status);
    return is_zombie;
}

/* Without the seal, the host could shrink the file and fault our reads. */
static void *map_segment(const struct visitor *visitor, size_t size, struct error *err)
{
    struct stat status;
    int seals = fcntl(visitor->segment_fd, F_GET_SEALS);
    if (visitor->segment_fd < 0)
        error_set(err, "the collector is out of descriptors; raise `ulimit -n`");
    else if (size == 0 || seals < 0 || !(seals & F_SEAL_SHRINK) ||
             fstat(visitor->segment_fd, &status) != 0 || (size_t)status.st_size < size)
        error_set(err, "its shared memory is malformed");
    else {
        void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, visitor->segment_fd, 0);
        if (base != MAP_FAILED)
            return base;
        error_set_errno(err, "the collector cannot map its shared memory");
    }
    return NULL;
}

/* A fork keeps its parent's name, which the kernel takes from the thread that forked. */
static struct heap_owner *join_parent(struct collector *collector, struct process *fork,
                                      uint64_t parent_id)
{
    FEED_EACH (parent, collector) {
        if (parent->process.id == parent_id) {
            parent->expected_forks--;
            fork->family = parent->process.family;
            fork->name = parent->process.name;
            return parent->owner;
        }
    }
    VEC_EACH (estate, &collector->estates) {
        if (estate->id == parent_id) {
            estate->expected_forks--;
            fork->family = estate->family;
            fork->name = estate->name;
            return estate->owner;
        }
    }
    return NULL;
}

static void describe(struct collector *collector, struct feed *feed, const struct visitor *visitor)
{
    const struct wire_greeting *greeting = &visitor->greeting;
    struct process *process = &feed->process;
    process->id = process->family = greeting->id;
    process->pid = visitor->pid;
    process->own_pid = (pid_t)greeting->pid;
    process->rights = visitor->rights;
    process->began_by = greeting->kind;
    process->catalog = collector->catalog;
    process->name = catalog_add_text(collector->catalog, greeting->name);
    process->executable = xstrdup(greeting->executable);
    buffer_put(&process->arguments, greeting->arguments, greeting->arguments_size);
    feed->clock_offset_ns = clocks_offset_ns(greeting->clock_gap_ns, &collector->door.clock_gap_ns);
    int64_t start_ns = clocks_convert(greeting->start_ns, feed->clock_offset_ns);
    bool is_plausible = start_ns >= collector->start_ns && start_ns <= clock_ns(CLOCK_MONOTONIC);
    process->start_ns = is_plausible ? start_ns : collector->now_ns;
    feed->start_cpu_ns = greeting->start_cpu_ns > 0 ? greeting->start_cpu_ns : 0;

    struct heap_owner *parent = greeting->kind == WIRE_GREET_FORK
                                    ? join_parent(collector, process, greeting->parent_id)
                                    : NULL;
    feed->owner = heap_owner_create(process->pid, process->name, parent, greeting->fork_serial);
}

/* Returns whether the pid is new. */
static bool supersede(struct collector *collector, const struct visitor *visitor)
{
    bool is_new = true;
    FEED_EACH (old, collector) {
        if (old->process.pid != visitor->pid)
            continue;
        enum wire_greeting_kind kind = visitor->greeting.kind;
        old->is_superseded = true;
        is_new = kind == WIRE_GREET_FORK;
        feed_mark_ended(collector, old,
                        kind == WIRE_GREET_EXEC    ? PROCESS_REPLACED
                        : kind == WIRE_GREET_START ? PROCESS_LEFT
                                                   : PROCESS_KILLED);
    }
    return is_new;
}

static void note_arrival(struct collector *collector, struct feed *feed, bool is_new)
{
    struct first_process *first = &collector->first;
    bool is_first = feed->is_first = feed->process.pid == first->pid && !first->is_gone;
    collector->ledger.processes += is_first ? !first->has_greeted : is_new;
    collector->expected_children -= is_new && !is_first;
    collector->next_look_ns = collector->now_ns + (collector->look_interval_ns = 10 * NS_PER_MS);
    collector->last_arrival_ns = collector->now_ns;
    if (!is_first)
        return;
    first->has_greeted = true;
    first->has_left = false;
    if (first->command == NULL)
        first->command = visibility_command_line(&feed->process.arguments);
}

void feed_admit(void *context, struct visitor *visitor)
{
    struct collector *collector = context;
    const struct wire_greeting *greeting = &visitor->greeting;
    if (greeting->kind == WIRE_GREET_CONTROL) {
        control_accept(&collector->control,
                       (struct collector_asker){visitor->fd, visitor->pid, greeting->id,
                                                rights_are_full(visitor->rights, visitor->pid)});
        visitor->fd = -1;
        return;
    }
    if (greeting->kind < WIRE_GREET_EXEC || greeting->kind > WIRE_GREET_START) {
        visibility_note_refusal(collector, visitor->pid, greeting);
        return;
    }
    if (visitor->pid <= 0) {
        collector_note_unseen(collector,
                              "%s was not recorded: it is outside the collector's pid namespace.",
                              greeting->name);
        return;
    }
    bool is_new = supersede(collector, visitor);
    struct error err;
    size_t size = wire_segment_size(greeting->layout);
    void *base = map_segment(visitor, size, &err);
    if (base == NULL) {
        collector_note_unseen(collector, "%s was not recorded: %s.", greeting->name, err.message);
        return;
    }

    struct feed *feed = xcalloc(1, sizeof *feed);
    feed->mapped_size = size;
    feed->process.segment = wire_segment_view(base, greeting->layout);
    describe(collector, feed, visitor);
    struct process **link = &collector->oldest;
    while (*link != NULL)
        link = &(*link)->next;
    *link = &feed->process;
    note_arrival(collector, feed, is_new);
    collector_log(collector, "%s (pid %d) joined", name_of(feed), visitor->pid);

    struct wire_header *header = feed->process.segment.header;
    atomic_store(&header->tracing, collector->session.tracing != 0);
    atomic_store(&header->mutex_override, collector->contention_readers > 0);
    atomic_store(&header->doorbell, 1);
    feed_read_gauges(collector, feed);
    feed->pidfd = feed_watch_pid(collector->events, visitor->pid, feed);
    if (feed->pidfd < 0 && feed_pid_has_ended(visitor->pid))
        feed_mark_ended(collector, feed, PROCESS_KILLED);
    else
        doorbells_add(collector, &header->doorbell);
    TELL_PARTS(collector, process_started, &feed->process);
}

void feed_give_up(struct collector *collector, struct feed *feed)
{
    if (feed->is_damaged)
        return;
    feed->is_damaged = true;
    feed->gauges.frees_held = 0;
    atomic_store(&feed->process.segment.header->closed, 1);
    futex_wake_all(&feed->process.segment.header->heartbeat);
    doorbells_remove(collector, &feed->process.segment.header->doorbell);
    /* Its frees will not be seen, so its blocks would look like leaks. */
    heap_owner_end(&collector->heap, feed->owner, false, collector->now_ns);
    feed->owner = NULL;
    collector_warn(collector,
                   "%s (pid %d) overwrote the memory that it shares with Sonde, perhaps through a "
                   "wild pointer. Its later samples and its live heap were lost.",
                   name_of(feed), feed->process.pid);
}

static void keep_rate(int64_t *kept, int64_t rate)
{
    if (rate != 0)
        *kept = rate;
}

void feed_read_gauges(struct collector *collector, struct feed *feed)
{
    if (feed->is_damaged)
        return;
    const struct wire_header *header = feed->process.segment.header;
    struct feed_gauges seen = {
        .flags = header->flags,
        .rates = {header->cpu_period_ns, header->heap_rate, header->mutex_fraction,
                  header->block_rate_ns},
        .frees_held = header->frees_held,
    };
    bool is_sound = header->magic == WIRE_MAGIC && seen.rates.cpu_period_ns >= 0 &&
                    seen.rates.heap_rate >= 0 && seen.rates.mutex_fraction >= 0 &&
                    seen.rates.block_rate_ns >= 0;
    if (seen.frees_held < 0 || seen.frees_held > UINT32_MAX)
        seen.frees_held = 0;
    for (int loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        seen.lost[loss] = (int64_t)header->lost[loss];
        is_sound &= seen.lost[loss] >= feed->gauges.lost[loss] && seen.lost[loss] < FEED_MAX_AMOUNT;
    }
    if (!is_sound) {
        feed_give_up(collector, feed);
        return;
    }
    for (int loss = 0; loss < WIRE_LOSS_COUNT; loss++)
        collector->ledger.lost[loss] += (double)(seen.lost[loss] - feed->gauges.lost[loss]);
    feed->gauges = seen;
    struct feed_rates *rates = &collector->ledger.rates;
    keep_rate(&rates->cpu_period_ns, seen.rates.cpu_period_ns);
    keep_rate(&rates->heap_rate, seen.rates.heap_rate);
    keep_rate(&rates->mutex_fraction, seen.rates.mutex_fraction);
    keep_rate(&rates->block_rate_ns, seen.rates.block_rate_ns);
    visibility_note_process(collector, feed);
}

bool feed_read_clock(struct feed *feed)
{
    if (!feed->has_clock)
        feed->has_clock = clock_getcpuclockid(feed->process.pid, &feed->clock) == 0;
    int64_t reading = feed->has_clock ? clock_ns(feed->clock) : 0;
    if (reading <= feed->start_cpu_ns + feed->clock_ns)
        return false;
    feed->cpu_ns = feed->clock_ns = reading - feed->start_cpu_ns;
    return true;
}

/* False if the thread has no memory, as on its way out. */
static bool read_memory_of(struct feed *feed, pid_t tid)
{
    char text[160];
    if (tid == 0 || !proc_read_line(tid, "statm", text, sizeof text))
        return false;
    char *at = text + strcspn(text, " ");
    int64_t resident = strtoll(at, &at, 10);
    int64_t shared = strtoll(at, NULL, 10);
    if (resident <= 0)
        return false;
    feed->resident_bytes = resident * getpagesize();
    feed->resident_anonymous_bytes = (resident - shared) * getpagesize();
    return true;
}

/* A process lives on when its first thread calls pthread_exit. */
void feed_read_memory(struct feed *feed)
{
    if (!read_memory_of(feed, feed->process.pid) && !(feed->gauges.flags & WIRE_EXITING))
        read_memory_of(feed, proc_other_thread(feed->process.pid));
}

void feed_mark_ended(struct collector *collector, struct feed *feed, enum process_ending presumed)
{
    struct process *process = &feed->process;
    if (process->ending != PROCESS_RUNNING)
        return;
    feed_read_gauges(collector, feed);
    const struct wire_header *header = process->segment.header;
    uint32_t flags = feed->is_damaged ? 0 : feed->gauges.flags;
    process->ending = flags & WIRE_EXITING     ? PROCESS_EXITED
                      : flags & WIRE_EXECUTING ? PROCESS_REPLACED
                                               : presumed;
    int64_t end_ns = flags & (WIRE_EXITING | WIRE_EXECUTING)
                         ? clocks_convert(header->end_ns, feed->clock_offset_ns)
                         : 0;
    bool has_said = end_ns >= process->start_ns && end_ns <= clock_ns(CLOCK_MONOTONIC);
    process->end_ns = has_said ? end_ns : clock_ns(CLOCK_MONOTONIC);

    int64_t end_cpu_ns = has_said ? header->end_cpu_ns : 0;
    if (end_cpu_ns > feed->start_cpu_ns && end_cpu_ns < FEED_MAX_AMOUNT)
        feed->final_cpu_ns = end_cpu_ns - feed->start_cpu_ns;
    else if (!feed->is_superseded && feed_read_clock(feed))
        feed->final_cpu_ns = feed->cpu_ns;
}

void feed_check_alive(struct collector *collector, struct feed *feed)
{
    if (feed->pidfd < 0 && feed_pid_has_ended(feed->process.pid))
        feed_mark_ended(collector, feed, PROCESS_KILLED);
    else if (feed->gauges.flags & WIRE_EXECUTING && !feed->is_damaged &&
             visibility_explain_exec(collector, feed))
        feed_mark_ended(collector, feed, PROCESS_REPLACED);
}

static void settle_heap(struct collector *collector, struct feed *feed)
{
    const struct process *process = &feed->process;
    bool leaves_remains = process->ending != PROCESS_REPLACED;
    int64_t deadline_ns = feed->last_fork_ns + FEED_GREETING_NS;
    if (feed->expected_forks > 0 && collector->now_ns < deadline_ns)
        VEC_PUSH(&collector->estates, {process->id, process->family, process->name, feed->owner,
                                       leaves_remains, feed->expected_forks, deadline_ns});
    else
        heap_owner_end(&collector->heap, feed->owner, leaves_remains, collector->now_ns);
}

void feed_settle_estates(struct collector *collector)
{
    size_t kept = 0;
    VEC_EACH (estate, &collector->estates) {
        if (estate->expected_forks > 0 && collector->now_ns < estate->deadline_ns &&
            !collector->is_stopped)
            collector->estates.items[kept++] = *estate;
        else
            heap_owner_end(&collector->heap, estate->owner, estate->leaves_remains,
                           collector->now_ns);
    }
    collector->estates.count = kept;
}

static void note_departure(struct collector *collector, const struct feed *feed)
{
    static const char *const verbs[] = {[PROCESS_EXITED] = "exited",
                                        [PROCESS_KILLED] = "was killed",
                                        [PROCESS_REPLACED] = "ran another program",
                                        [PROCESS_LEFT] = "stopped recording"};
    const struct process *process = &feed->process;
    struct first_process *first = &collector->first;
    collector_log(collector, "%s (pid %d) %s", name_of(feed), process->pid, verbs[process->ending]);
    collector->ledger.cpu_ended_ns +=
        (double)(feed->final_cpu_ns ? feed->final_cpu_ns : feed->cpu_ns);
    collector->ledger.frees_lost += feed->gauges.frees_held;
    collector->last_end_ns = collector->now_ns;
    if (process->ending == PROCESS_REPLACED && !feed->is_superseded && !feed->is_explained)
        collector_note_unseen(
            collector,
            "%s ran a program that the agent did not enter, as happens when it "
            "is static or setuid, has a `sonde run` of its own, or is held back by a seccomp "
            "filter or a low `ulimit -n` or `-v`. That program has no samples.",
            name_of(feed));
    if (feed->is_first && !first->is_told && !feed->is_superseded)
        first->ending =
            process->ending == PROCESS_KILLED && !feed->is_damaged ? FACTS_VANISHED : FACTS_ENDED;
}

void feed_retire(struct collector *collector, struct feed *feed)
{
    feed_read_gauges(collector, feed);
    TELL_PARTS(collector, process_ended, &feed->process);
    note_departure(collector, feed);
    if (feed->owner != NULL)
        settle_heap(collector, feed);

    struct process **link = &collector->oldest;
    while (*link != &feed->process)
        link = &(*link)->next;
    *link = feed->process.next;
    struct wire_header *header = feed->process.segment.header;
    doorbells_remove(collector, &header->doorbell);
    if (feed->process.ending == PROCESS_LEFT) {
        atomic_store(&header->closed, 1);
        futex_wake_all(&header->heartbeat);
    }
    munmap(header, feed->mapped_size);
    if (feed->pidfd >= 0) {
        epoll_ctl(collector->events, EPOLL_CTL_DEL, feed->pidfd, NULL);
        close(feed->pidfd);
    }
    process_free(&feed->process);
    free(feed);
}
