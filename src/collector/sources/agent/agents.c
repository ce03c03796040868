#include "collector/sources/agent/agents.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/sources/generated/generated.h"
#include "collector/store/clocks.h"
#include "inspect/program.h"
#include "wire/program.h"

enum {
    MAX_EXECUTABLES = 64,
    SIGNAL_REFUSALS = WIRE_SIGNAL_REFUSED | WIRE_CALLS_DISPATCHED | WIRE_STORAGE_UNDER_KEY,
    BLIND_SPOTS = SIGNAL_REFUSALS | WIRE_LIBC_HIDDEN | WIRE_STOPPED_BY_SANDBOX,
};

/* Linux has pidfds from 5.3. They leave descriptors for hellos and files; the poller notices the
 * end of a process that has none. */
int agents_watch_pid(struct agents *agents, pid_t pid, void *data)
{
    static rlim_t most;
    struct rlimit limit;
    if (most == 0)
        most = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 2 : 512;
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = data};
    if (fd < 0 || ((rlim_t)fd < most && epoll_ctl(agents->ends, EPOLL_CTL_ADD, fd, &event) == 0))
        return fd;
    close(fd);
    return -1;
}

/* Without the seal, the host could shrink the file and fault our reads. */
static void *map_segment(struct store *store, const struct connection *connection, size_t size)
{
    struct note failure = {NOTE_SEGMENT_MALFORMED, .name = connection->hello.name};
    struct stat status;
    int fd = connection->segment_fd;
    int seals = fcntl(fd, F_GET_SEALS);
    if (connection->pid <= 0) {
        failure.kind = NOTE_OTHER_PID_NAMESPACE;
    } else if (fd < 0) {
        failure.kind = NOTE_OUT_OF_DESCRIPTORS;
    } else if (size != 0 && seals >= 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
               (size_t)status.st_size >= size) {
        void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (base != MAP_FAILED)
            return base;
        failure.kind = NOTE_SEGMENT_UNMAPPED;
        failure.numbers[0] = errno;
    }
    notes_add(&store->notes, failure);
    return NULL;
}

/* A fork keeps its parent's name, which the kernel takes from the thread that forked. */
static struct process_heap *join_parent(struct agents *agents, struct process *fork,
                                        uint64_t parent_id)
{
    struct process *parent = store_find_image(agents->store, parent_id);
    VEC_EACH (exited, &agents->exited_parents)
        if (parent == NULL && (*exited)->id == parent_id)
            parent = *exited;
    if (parent == NULL)
        return NULL;
    parent->agent.expected_forks--;
    fork->family = parent->family;
    fork->forked_from = (struct process_parent){parent->pid, parent->own_pid, parent->start_ns};
    fork->name = parent->name;
    fork->mappings.is_partial = parent->mappings.is_partial;
    return parent->heap;
}

static struct process *describe(struct agents *agents, const struct connection *connection)
{
    struct store *store = agents->store;
    const struct wire_hello *hello = &connection->hello;
    struct process *process =
        process_create(store->dictionary, connection->pid, hello->name, hello->executable);
    process->id = process->family = hello->id;
    process->own_pid = (pid_t)hello->pid;
    process->rights = connection->rights;
    process->began_by = hello->kind;
    process->is_first = process->pid == store->first.pid && !store->first.is_gone;
    buffer_put(&process->arguments, hello->arguments, hello->arguments_size);
    process->agent.clock_offset_ns = clocks_offset_ns(hello->clock_gap_ns, &agents->clock_gap_ns);
    int64_t start_ns = clocks_convert(hello->start_ns, process->agent.clock_offset_ns);
    if (start_ns >= store->start_ns && start_ns <= process->start_ns)
        process->start_ns = start_ns;
    process->usage.start_cpu_ns = MAX(hello->start_cpu_ns, 0);

    process->mappings.is_partial = hello->kind != WIRE_HELLO_EXEC && hello->kind != WIRE_HELLO_FORK;
    if (hello->kind == WIRE_HELLO_FORK)
        mappings_inherit(&store->pending_forks, &process->mappings, hello->parent_id,
                         hello->fork_serial);
    struct process_heap *parent =
        hello->kind == WIRE_HELLO_FORK ? join_parent(agents, process, hello->parent_id) : NULL;
    process->heap =
        process_heap_create(&store->heap, process->pid, process->name, parent, hello->fork_serial);
    return process;
}

/* Returns whether the pid is new. */
static bool supersede(struct agents *agents, const struct connection *connection)
{
    bool is_new = true;
    enum wire_hello_kind kind = connection->hello.kind;
    PROCESS_EACH (old, agents->store) {
        if (old->pid != connection->pid)
            continue;
        is_new = kind == WIRE_HELLO_FORK;
        if (old->is_outside)
            continue; /* Its last samples may be unread. */
        old->is_superseded = true;
        agents_mark_ended(agents, old,
                          kind == WIRE_HELLO_EXEC    ? PROCESS_REPLACED
                          : kind == WIRE_HELLO_START ? PROCESS_LEFT
                                                     : PROCESS_KILLED);
    }
    return is_new;
}

static void count_arrival(struct agents *agents, const struct process *process, bool is_new)
{
    struct first_process *first = &agents->store->first;
    agents->store->stats.processes += process->is_first ? !first->has_connected : is_new;
    agents->expected_children -= is_new && !process->is_first;
    if (!process->is_first)
        return;
    first->has_connected = true;
    first->has_left = false;
    if (first->arguments.size == 0)
        buffer_put(&first->arguments, process->arguments.data, process->arguments.size);
}

void agents_add_process(struct agents *agents, struct process *process)
{
    store_add_process(agents->store, process);
    process->pidfd = agents_watch_pid(agents, process->pid, process);
    if (process->pidfd < 0 && kill(process->pid, 0) != 0 && errno == ESRCH)
        process->seen_ending = PROCESS_KILLED;
    threads_add_process(agents->threads, process);
    tracer_add_process(agents->tracer, process);
}

static void admit_process(struct agents *agents, const struct connection *connection)
{
    bool is_new = supersede(agents, connection);
    size_t size = wire_segment_size(connection->hello.layout);
    void *base = map_segment(agents->store, connection, size);
    if (base == NULL)
        return;
    struct process *process = describe(agents, connection);
    process->agent.mapped_size = size;
    process->agent.segment = wire_segment_view(base, connection->hello.layout);
    count_arrival(agents, process, is_new);
    agents->newest_ns = MAX(agents->newest_ns, process->start_ns);

    _Atomic uint32_t *doorbell = &process->agent.segment.header->doorbell;
    store_publish_to(agents->store, process);
    atomic_store(doorbell, 1);
    agents_read_header(agents, process);
    agents_add_process(agents, process);
    if (process->seen_ending == PROCESS_RUNNING)
        doorbells_add(&agents->doorbells, doorbell);
}

/* A hello that says why a program runs without the agent. */
static void note_refusal(struct store *store, const struct connection *connection)
{
    const struct wire_hello *hello = &connection->hello;
    uint32_t kind = hello->kind;
    enum obstacle obstacle = kind == WIRE_HELLO_FOREIGN      ? OBSTACLE_FOREIGN
                             : kind == WIRE_HELLO_UNREADABLE ? OBSTACLE_UNREADABLE
                                                             : OBSTACLE_NONE;
    if (obstacle == OBSTACLE_NONE)
        return;
    struct note note = {NOTE_OBSTACLE, basename(hello->executable), .numbers = {obstacle}};
    notes_add(&store->notes, note);
    PROCESS_EACH (process, store)
        process->is_exec_explained |= process->pid == connection->pid;
    struct first_process *first = &store->first;
    if (connection->pid == first->pid && !first->has_connected && !first->is_explained) {
        first->is_explained = true;
        if (first->lacks_summary)
            notes_print(&store->notes, note);
    }
}

void agents_admit(void *context, struct connection *connection)
{
    struct agents *agents = context;
    const struct wire_hello *hello = &connection->hello;
    if (hello->kind == WIRE_HELLO_CONTROL) {
        agent_requests_accept(&agents->control,
                              (struct control_client){connection->fd, connection->pid, hello->id,
                                                      .rights = connection->rights});
        connection->fd = -1;
    } else if (hello->kind >= WIRE_HELLO_EXEC && hello->kind <= WIRE_HELLO_START) {
        admit_process(agents, connection);
    } else {
        note_refusal(agents->store, connection);
    }
}

static void silence(struct wire_header *header)
{
    atomic_store(&header->closed, 1);
    futex_wake_all(&header->heartbeat);
}

void agents_give_up(struct agents *agents, struct process *process)
{
    struct process_agent *agent = &process->agent;
    if (agent->is_damaged)
        return;
    agent->is_damaged = true;
    agent->frees_held = 0;
    process->usage.causes |= 1U << CAUSE_DAMAGED;
    silence(agent->segment.header);
    doorbells_remove(&agents->doorbells, &agent->segment.header->doorbell);
    /* Its frees will not be seen, so its blocks would look like leaks. */
    store_set_time(agents->store, agents->store->now_ns);
    process_heap_end(&agents->store->heap, process->heap, false, agents->store->now_ns);
    process->heap = NULL;
    store_note(agents->store, NOTE_SEGMENT_DAMAGED, process, 0);
}

static void note_executable(struct store *store, const struct process *process)
{
    if (process->executable_module == 0)
        return;
    if (process->is_first)
        store->first.executable_module = process->executable_module;
    /* Looking into a file costs more than most short processes do. */
    struct map *executables = &store->stats.executables;
    bool is_hidden = process->agent.flags & WIRE_MALLOC_HIDDEN;
    bool matters = is_hidden || process->is_first || process->usage.cpu_ns > 50 * NS_PER_MS;
    if (matters && !(process->agent.flags & WIRE_LIBC_HIDDEN) &&
        executables->count < MAX_EXECUTABLES)
        map_insert(executables, process->executable_module)->value |= is_hidden;
}

/* False if the counts are impossible. */
static bool read_counts(struct recording_stats *stats, struct process_agent *agent)
{
    const struct wire_header *header = agent->segment.header;
    union rates rates;
    int64_t lost[WIRE_LOSS_COUNT];
    bool is_valid = header->magic == WIRE_MAGIC;
    for (int rate = 0; rate < RATE_COUNT; rate++)
        is_valid &= (rates.all[rate] = header->rates.all[rate]) >= 0;
    for (int loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        lost[loss] = (int64_t)header->lost[loss];
        is_valid &= lost[loss] >= agent->lost[loss] && lost[loss] < STORE_MAX_AMOUNT;
    }
    if (!is_valid)
        return false;
    agent->rates = rates;
    for (int rate = 0; rate < RATE_COUNT; rate++)
        stats->rates.all[rate] = rates.all[rate] != 0 ? rates.all[rate] : stats->rates.all[rate];
    for (int loss = 0; loss < WIRE_LOSS_COUNT; loss++) {
        stats->lost[loss] += (double)(lost[loss] - agent->lost[loss]);
        agent->lost[loss] = lost[loss];
    }
    int64_t frees_held = header->deferred_frees;
    agent->frees_held = frees_held >= 0 && frees_held <= UINT32_MAX ? frees_held : 0;
    return true;
}

void agents_read_header(struct agents *agents, struct process *process)
{
    struct store *store = agents->store;
    struct process_agent *agent = &process->agent;
    if (!process_has_agent(process) || agent->is_damaged)
        return;
    uint32_t flags = agent->segment.header->flags;
    if (!read_counts(&store->stats, agent)) {
        agents_give_up(agents, process);
        return;
    }
    for (uint32_t fresh = flags & ~agent->flags & BLIND_SPOTS; fresh != 0; fresh &= fresh - 1)
        store_note(store, NOTE_AGENT_FLAG, process, fresh & -fresh);
    agent->flags = flags;
    agent->lock_layout = agent->segment.header->lock_layout;
    agent->lock_mark = agent->segment.header->lock_mark;
    int64_t hz = agent->rates.cpu_hz;
    process->usage.period_ns = MAX(process->usage.period_ns, hz != 0 ? NS_PER_S / hz : 0);
    process->usage.causes |= (hz == 0) << CAUSE_SWITCHED_OFF |
                             (agent->lost[WIRE_LOST_TIMERS] > 0) << CAUSE_NO_TIMER |
                             ((flags & SIGNAL_REFUSALS) != 0) << CAUSE_SIGNAL_REFUSED |
                             (agent->lost[WIRE_LOST_CPU_NS] > 0) << CAUSE_DROPPED;
    note_executable(store, process);
}

void agents_mark_ended(struct agents *agents, struct process *process, enum process_ending presumed)
{
    if (process->ending != PROCESS_RUNNING)
        return;
    agents_read_header(agents, process);
    const struct process_agent *agent = &process->agent;
    struct process_usage *usage = &process->usage;
    uint32_t flags = agent->is_damaged ? 0 : agent->flags;
    process->ending = flags & WIRE_EXITING     ? PROCESS_EXITED
                      : flags & WIRE_EXECUTING ? PROCESS_REPLACED
                                               : presumed;
    int64_t end_ns = flags & (WIRE_EXITING | WIRE_EXECUTING)
                         ? clocks_convert(agent->segment.header->end_ns, agent->clock_offset_ns)
                         : 0;
    bool has_said = end_ns >= process->start_ns && end_ns <= clock_ns(CLOCK_MONOTONIC);
    process->end_ns = has_said ? end_ns : clock_ns(CLOCK_MONOTONIC);

    int64_t end_cpu_ns = has_said ? agent->segment.header->end_cpu_ns : 0;
    int64_t before_ns = usage->used_ns;
    if (end_cpu_ns > usage->start_cpu_ns && end_cpu_ns < STORE_MAX_AMOUNT)
        usage->used_ns = end_cpu_ns - usage->start_cpu_ns;
    else
        process_read_clock(process);
    usage->is_final = has_said || usage->used_ns != before_ns;
}

/* Ends the heap of a process and releases that, unless a fork that may inherit is yet to connect.
 */
static bool settle_heap(struct store *store, struct process *process, bool at_once)
{
    if (!at_once && process->agent.expected_forks > 0 &&
        store->now_ns < process->agent.last_fork_ns + AGENTS_HELLO_NS)
        return false;
    store_set_time(store, store->now_ns);
    process_heap_end(&store->heap, process->heap, process->ending != PROCESS_REPLACED,
                     store->now_ns);
    process_release(process);
    return true;
}

void agents_settle_parents(struct agents *agents, bool all)
{
    VEC_REMOVE_IF(parent, &agents->exited_parents, settle_heap(agents->store, *parent, all));
}

void agents_retire(struct agents *agents, struct process *process)
{
    struct store *store = agents->store;
    struct process_usage *usage = &process->usage;
    usage->cpu_ns = usage->used_ns = usage->is_final ? usage->used_ns : usage->cpu_ns;
    agents_read_header(agents, process);
    threads_end_process(agents->threads, process);
    generated_end_process(agents->files->jobs, process);
    if (!process->is_outside)
        tracer_end_process(agents->tracer, process);
    if (process->ending == PROCESS_REPLACED && !process->is_superseded &&
        !process->is_exec_explained)
        store_note(store, NOTE_EXEC_UNSEEN, process, 0);
    if (process->ending == PROCESS_REPLACED && !process->is_superseded &&
        process->is_exec_explained)
        VEC_PUSH(&agents->unentered, process->pid);
    if (process->is_first && !store->first.is_told && !process->is_superseded)
        store->first.ending = process->ending == PROCESS_KILLED && !process->agent.is_damaged
                                  ? METADATA_VANISHED
                                  : METADATA_ENDED;
    process->is_detached = store->first.is_attached && process->ending == PROCESS_LEFT;
    store->first.is_detached |= process->is_first && process->is_detached;
    if (process->heap != NULL && !settle_heap(store, process_hold(process), false))
        VEC_PUSH(&agents->exited_parents, process);
    if (process_has_agent(process)) {
        store->stats.lost[WIRE_LOST_OTHER] += (double)process->agent.segment.ring.unfinished;
        doorbells_remove(&agents->doorbells, &process->agent.segment.header->doorbell);
        if (process->ending == PROCESS_LEFT)
            silence(process->agent.segment.header);
    }
    if (process->pidfd >= 0) {
        epoll_ctl(agents->ends, EPOLL_CTL_DEL, process->pidfd, NULL);
        close(process->pidfd);
    }
    store_remove_process(store, process);
}
