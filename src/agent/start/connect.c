#include "agent/start/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/core/define_object.h"
#include "agent/core/this_thread.h"
#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"
#include "agent/os/libc.h"
#include "agent/os/text.h"
#include "agent/os/tracer.h"
#include "agent/start/environment.h"
#include "agent/start/failure.h"

static const struct wire_layout usual_layout = {WIRE_MAX_SLOTS, 1 << 17};
static const struct wire_layout busy_layout = {WIRE_MAX_SLOTS, 1 << 20};
static const struct wire_layout small_layout = {256, 1 << 13}; /* Under a tight `ulimit`. */

static uint32_t last_epoch;

/* 0 in another pid namespace, and -1 if the kernel does not say. */
static long listener_of(long socket)
{
    struct ucred peer = {.pid = -1};
    socklen_t size = sizeof peer;
    KERNEL(getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid;
}

/* A descriptor, or a negated errno value. */
static long connect_to(const struct wire_session *session, bool may_wait)
{
    struct sockaddr_un address;
    socklen_t length = wire_session_address(session, &address);
    long fd =
        KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (may_wait ? 0 : SOCK_NONBLOCK), 0);
    long result = fd < 0 ? fd : -EINTR;
    while (result == -EINTR)
        result = KERNEL(connect, fd, &address, length);
    /* Anyone can take the name of a collector that has gone. */
    long listener = result == 0 ? listener_of(fd) : 0;
    if (listener > 0 && (uint64_t)listener != session->listener)
        result = -ECONNREFUSED;
    if (result != 0 && fd >= 0)
        KERNEL(close, fd);
    return result == 0 ? fd : result;
}

int connect_to_collector(const struct wire_session *session, bool may_wait)
{
    long fd = connect_to(session, may_wait);
    if (fd >= 0)
        return (int)fd;
    failure_of_kernel(fd, "cannot reach the `sonde` process that records this program");
    return -1;
}

/* Sent in pieces, since the caller's stack may be small and its memory another process's. */
void connect_report_refusal(const struct wire_session *session, enum wire_refusal kind,
                            const char *path, const char *version)
{
    static struct wire_hello zeros;
    enum { NAME = offsetof(struct wire_hello, name) };
    enum { PATH = offsetof(struct wire_hello, executable) };
    char head[PATH] = {0};
    memcpy(head + offsetof(struct wire_hello, version), &(uint32_t){WIRE_VERSION}, 4);
    memcpy(head + offsetof(struct wire_hello, kind), &(uint32_t){kind}, 4);
    memcpy(head + offsetof(struct wire_hello, secret), session->secret, sizeof session->secret);
    memcpy(head + NAME, version, strnlen(version, sizeof zeros.name - 1));
    size_t length = text_cut_length(path, sizeof zeros.executable - 1);
    struct iovec parts[] = {
        {head, sizeof head}, {(void *)path, length}, {&zeros, sizeof zeros - sizeof head - length}};

    long socket = connect_to(session, false);
    if (socket < 0)
        return;
    KERNEL(sendmsg, socket, &((struct msghdr){.msg_iov = parts, .msg_iovlen = 3}), MSG_NOSIGNAL);
    KERNEL(close, socket);
}

void connect_start_hello(struct wire_hello *hello, const struct wire_session *session,
                         enum wire_hello_kind kind)
{
    memset(hello, 0, sizeof *hello);
    hello->version = WIRE_VERSION;
    hello->kind = kind;
    memcpy(hello->secret, session->secret, sizeof hello->secret);
}

/* Kept from the first hello, because servers overwrite their arguments. */
static void add_arguments(struct wire_hello *hello)
{
    static char arguments[sizeof hello->arguments];
    static size_t size;
    struct line line = {.text = arguments, .size = sizeof arguments};
    for (char **argument = environment_arguments(); size == 0 && *argument != NULL; argument++)
        line_add_part(&line, *argument, strlen(*argument) + 1);
    size = size != 0 ? size : line.length;
    memcpy(hello->arguments, arguments, size);
    hello->arguments_size = (uint32_t)size;
}

static void describe_process(struct wire_hello *hello, const struct recording *recording)
{
    hello->layout = recording->layout;
    hello->id = recording->id;
    hello->start_ns = recording->start_ns;
    hello->start_cpu_ns = kernel_clock(CLOCK_PROCESS_CPUTIME_ID);
    hello->pid = (uint32_t)KERNEL(getpid);
    KERNEL(prctl, PR_GET_NAME, hello->name);
    if (KERNEL(gettid) != hello->pid &&
        kernel_read_file("/proc/self/comm", hello->name, sizeof hello->name) > 0)
        *strchrnul(hello->name, '\n') = '\0';
    struct line executable = line_start(hello->executable, sizeof hello->executable);
    line_add(&executable, executable_path());
    add_arguments(hello);
}

/* Descriptors that wait in a socket count against `ulimit -n` for all of a user's processes, and
 * past it none of them can pass another. So what a stalled collector leaves may take only half. */
static long send_sparingly(int socket, const struct msghdr *message, bool is_only_thread)
{
    struct rlimit limit = {0};
    bool is_halved = is_only_thread && KERNEL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0 &&
                     KERNEL(prlimit64, 0, RLIMIT_NOFILE,
                            &((struct rlimit){limit.rlim_cur / 2, limit.rlim_max}), NULL) == 0;
    long sent = KERNEL(sendmsg, socket, message, MSG_NOSIGNAL);
    if (is_halved)
        KERNEL(prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);
    return sent;
}

static bool send_hello(int socket, const struct wire_hello *hello, int memory)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {0};
    struct iovec part = {(void *)hello, sizeof *hello};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &memory, sizeof memory);
    long sent = send_sparingly(socket, &message, hello->kind == WIRE_HELLO_FORK || *libc_is_alone);
    return sent == sizeof *hello ||
           failure_of_kernel(sent < 0 ? sent : -EAGAIN, "cannot greet `sonde`");
}

/* Maps a sealed memfd, at `place` unless that is NULL. Returns its descriptor, or -1. */
static int map_segment(struct recording *recording, struct wire_layout layout, void *place)
{
    size_t size = wire_segment_size(layout);
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    /* Going past that limit would kill the host with SIGXFSZ. */
    long fd = limit.rlim_cur < size
                  ? -EFBIG
                  : KERNEL(memfd_create, "sonde", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    long result = fd < 0 ? fd : KERNEL(ftruncate, fd, size);
    if (result == 0)
        result = KERNEL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    if (result == 0)
        result = KERNEL(mmap, place, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (place ? MAP_FIXED : 0), fd, 0);
    if (result < 0) {
        if (fd >= 0)
            KERNEL(close, fd);
        failure_of_kernel(result, "cannot make memory to share with `sonde`");
        return -1;
    }
    KERNEL(madvise, result, size, MADV_DONTDUMP);
    recording->layout = layout;
    recording->segment = wire_segment_view((void *)result, layout);
    return (int)fd;
}

void connect_retire_recording(struct recording *recording)
{
    KERNEL(mmap, recording->segment.header, wire_segment_size(recording->layout),
           PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

/* The coarse clocks move together, so the gap is exact unless a tick comes in between. */
static int64_t clock_gap(void)
{
    for (int tries = 0; tries < 8; tries++) {
        int64_t before = kernel_clock(CLOCK_MONOTONIC_COARSE);
        int64_t date = kernel_clock(CLOCK_REALTIME_COARSE);
        if (kernel_clock(CLOCK_MONOTONIC_COARSE) == before)
            return date - before;
    }
    return 0;
}

/* What the collector may ask for before it has seen the segment. */
struct control_flags {
    uint32_t tracing, mutex_override;
};

static bool send_segment(struct recording *recording, const struct wire_session *session,
                         int memory, struct wire_hello *hello, struct control_flags control_flags)
{
    struct wire_header *header = recording->segment.header;
    header->magic = WIRE_MAGIC;
    header->tracing = control_flags.tracing;
    header->mutex_override = control_flags.mutex_override;
    recording->epoch = ++last_epoch;
    recording->stalled_heartbeat = 0;
    recording->skips_runtimes = session->skips_runtimes != 0;
    recording->start_ns = kernel_now();
    recording->id = hash64(hash64((uint64_t)recording->start_ns) + (uint64_t)KERNEL(getpid));
    rates_publish(recording);
    describe_process(hello, recording);
    hello->clock_gap_ns = clock_gap();

    int socket = connect_to_collector(session, false);
    bool is_sent = socket >= 0 && send_hello(socket, hello, memory);
    /* Where Yama is on, this lets the collector read the stacks of sleeping threads. */
    if (is_sent && listener_of(socket) > 0)
        tracer_offer(session->listener);
    if (socket >= 0)
        KERNEL(close, socket);
    KERNEL(close, memory);
    return is_sent;
}

static bool expects_many_records(const struct wire_session *session)
{
    return session->tracing || (rates.heap_rate > 0 && rates.heap_rate <= 64 << 10) ||
           (rates.block_rate_ns > 0 && rates.block_rate_ns <= 100000) || rates.mutex_fraction == 1;
}

/* Too large for a stack that may be small. */
static struct wire_hello hello;

/* None is ever used again, since a thread may have slept through many with a pointer to one. */
static struct recording *take_recording(void)
{
    enum { PER_PAGE = ARCH_SMALLEST_PAGE / sizeof(struct recording) };
    static HOT_DATA struct recording first;
    static struct recording *page;
    static size_t left;
    if (first.epoch == 0)
        return &first;
    if (left == 0 && (page = kernel_map(ARCH_SMALLEST_PAGE)) != NULL)
        left = PER_PAGE;
    return left > 0 ? &page[--left] : NULL;
}

/* A program may be attached to any number of times, so old addresses are used again. A writer that
 * is late by this many recordings would spoil one record. */
enum { RECORDINGS_BEFORE_REUSE = 8 };
static const struct recording *earlier[2][RECORDINGS_BEFORE_REUSE];
static unsigned earlier_count[2];

struct recording *connect_new_recording(const struct wire_session *session,
                                        enum wire_hello_kind kind)
{
    struct recording *recording = take_recording();
    if (recording == NULL) {
        failure_of_kernel(-ENOMEM, "cannot start a recording");
        return NULL;
    }
    bool is_busy = expects_many_records(session);
    struct wire_layout layout = is_busy ? busy_layout : usual_layout;
    const struct recording **oldest =
        &earlier[is_busy][earlier_count[is_busy]++ % RECORDINGS_BEFORE_REUSE];
    bool reuses = *oldest != NULL && (*oldest)->layout.ring_words == layout.ring_words;
    int memory = map_segment(recording, layout, reuses ? (*oldest)->segment.header : NULL);
    if (memory < 0)
        memory = map_segment(recording, small_layout, NULL);
    if (memory < 0)
        return NULL;

    connect_start_hello(&hello, session, kind);
    if (send_segment(recording, session, memory, &hello,
                     (struct control_flags){session->tracing != 0, 0})) {
        *oldest = recording;
        return recording;
    }
    if (reuses)
        connect_retire_recording(recording);
    else
        KERNEL(munmap, recording->segment.header, wire_segment_size(recording->layout));
    return NULL;
}

struct recording *connect_forked_recording(const struct wire_session *session,
                                           struct recording *parent, uint64_t fork_serial)
{
    struct wire_header *header = parent->segment.header;
    struct control_flags control_flags = {header->tracing, header->mutex_override};
    connect_start_hello(&hello, session, WIRE_HELLO_FORK);
    hello.parent_id = parent->id;
    hello.fork_serial = fork_serial;
    this_thread.clock_speed = 0; /* The child may be in another time namespace. */

    int memory = map_segment(parent, parent->layout, header);
    if (memory >= 0 && send_segment(parent, session, memory, &hello, control_flags))
        return parent;
    connect_retire_recording(parent);
    return NULL;
}
