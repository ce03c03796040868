#include "collector/intake/door.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/intake/clocks.h"

/* An agent speaks right after it connects, unless it is preempted or stopped in between. */
enum { MAX_WAITING = 128, MAX_ARRIVALS = 4096, PATIENCE_S = 60 };

static bool fill_randomly(void *out, size_t size)
{
    if (getrandom(out, size, 0) == (ssize_t)size)
        return true;
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_filled = read(fd, out, size) == (ssize_t)size;
    close(fd);
    return is_filled;
}

static bool poll_for(const struct door *door, int fd)
{
    return epoll_ctl(door->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ==
           0;
}

bool door_open(struct door *door, struct wire_session *session, int events, struct error *err)
{
    *door = (struct door){
        .listener = -1, .spare = -1, .events = events, .clock_gap_ns = clocks_gap_ns()};
    if (!fill_randomly(&session->name, sizeof session->name) ||
        !fill_randomly(session->secret, sizeof session->secret))
        return error_set_errno(err, "cannot get random bytes for the session's secret");
    memcpy(door->secret, session->secret, sizeof door->secret);
    session->listener = getpid();

    struct sockaddr_un address;
    socklen_t length = wire_session_address(session, &address);
    door->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (door->listener < 0 || bind(door->listener, (struct sockaddr *)&address, length) != 0 ||
        listen(door->listener, MAX_ARRIVALS) != 0 || !poll_for(door, door->listener))
        return error_set_errno(err, "cannot listen for the agent");
    door->spare = fcntl(events, F_DUPFD_CLOEXEC, 0);
    return true;
}

static void dismiss(struct visitor *visitor)
{
    if (visitor->fd >= 0)
        close(visitor->fd);
    if (visitor->segment_fd >= 0)
        close(visitor->segment_fd);
    free(visitor);
}

static void take_descriptors(struct visitor *visitor, struct msghdr *message)
{
    const struct cmsghdr *attached = CMSG_FIRSTHDR(message);
    if (attached == NULL || attached->cmsg_level != SOL_SOCKET || attached->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= attached->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(attached) + at, sizeof fd);
        if (visitor->segment_fd < 0)
            visitor->segment_fd = fd;
        else
            close(fd);
    }
}

/* False once nothing more will come. */
static bool receive(struct visitor *visitor)
{
    _Alignas(struct cmsghdr) char attached[CMSG_SPACE(sizeof(int))];
    struct iovec rest = {(char *)&visitor->greeting + visitor->received,
                         sizeof visitor->greeting - visitor->received};
    struct msghdr message = {.msg_iov = &rest,
                             .msg_iovlen = 1,
                             .msg_control = attached,
                             .msg_controllen = sizeof attached};
    ssize_t got = recvmsg(visitor->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    take_descriptors(visitor, &message);
    visitor->received += got;
    return visitor->received < sizeof visitor->greeting;
}

static bool is_welcome(struct door *door, struct visitor *visitor)
{
    struct wire_greeting *greeting = &visitor->greeting;
    if ((greeting->secret[0] ^ door->secret[0]) | (greeting->secret[1] ^ door->secret[1])) {
        door->strangers += visitor->received > 0;
        return false;
    }
    if (greeting->version != WIRE_VERSION || visitor->received != sizeof *greeting) {
        door->other_versions++;
        return false;
    }
    greeting->name[sizeof greeting->name - 1] = '\0';
    greeting->executable[sizeof greeting->executable - 1] = '\0';
    if (greeting->arguments_size > sizeof greeting->arguments)
        greeting->arguments_size = sizeof greeting->arguments;
    if (greeting->arguments_size > 0)
        greeting->arguments[greeting->arguments_size - 1] = '\0';
    return true;
}

/* A connection left in the queue would keep the listener readable for ever. */
static bool turn_away(struct door *door)
{
    if (door->spare >= 0)
        close(door->spare);
    int fd = accept4(door->listener, NULL, NULL, SOCK_CLOEXEC);
    door->is_jammed = fd < 0 && errno != EAGAIN;
    if (fd >= 0) {
        close(fd);
        door->unserved++;
    }
    door->spare = fcntl(door->events, F_DUPFD_CLOEXEC, 0);
    return fd >= 0;
}

/* False when the queue is empty. */
static bool accept_one(struct door *door, int64_t now_ns)
{
    int fd = accept4(door->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        return turn_away(door);
    if (fd < 0) {
        door->is_jammed = errno != EAGAIN;
        return false;
    }
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    struct visitor *visitor = xcalloc(1, sizeof *visitor);
    visitor->fd = fd;
    visitor->segment_fd = -1;
    visitor->pid = peer.pid;
    visitor->rights = rights_of_peer(peer.uid, peer.gid);
    visitor->since_ns = now_ns;
    VEC_PUSH(&door->waiting, visitor);
    return true;
}

static void serve_waiting(struct door *door, int64_t now_ns,
                          void (*admit)(void *, struct visitor *), void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < door->waiting.count; i++) {
        struct visitor *visitor = door->waiting.items[i];
        bool may_wait = door->waiting.count - i <= MAX_WAITING &&
                        now_ns - visitor->since_ns < PATIENCE_S * NS_PER_S;
        if (receive(visitor) && may_wait) {
            visitor->is_polled = visitor->is_polled || poll_for(door, visitor->fd);
            door->waiting.items[kept++] = visitor;
            continue;
        }
        if (visitor->is_polled)
            epoll_ctl(door->events, EPOLL_CTL_DEL, visitor->fd, NULL);
        if (is_welcome(door, visitor))
            admit(context, visitor);
        dismiss(visitor);
    }
    door->waiting.count = kept;
}

/* One at a time, so that a crowd needs few descriptors. Earlier visitors are asked again first:
 * the newcomer may be the same process after an exec. */
void door_serve(struct door *door, int64_t now_ns, void (*admit)(void *, struct visitor *),
                void *context)
{
    serve_waiting(door, now_ns, admit, context);
    for (int i = 0; i < MAX_ARRIVALS && accept_one(door, now_ns); i++)
        serve_waiting(door, now_ns, admit, context);
}

void door_close(struct door *door)
{
    VEC_EACH (visitor, &door->waiting)
        dismiss(*visitor);
    VEC_FREE(&door->waiting);
    if (door->listener >= 0)
        close(door->listener);
    if (door->spare >= 0)
        close(door->spare);
    door->listener = door->spare = -1;
}
