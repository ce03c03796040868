/* Waits in every way for a helper thread, each in a function of its own, and prints how long.
 * Built fortified, so that some calls become their _chk twins. */
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "agent/programs/asleep.h"
#include "agent/programs/clocks.h"

enum { WAIT_MS = 120 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int word, ends[2], listener, epoll_fd;
static volatile size_t one = 1;
static struct sockaddr_un address;
static socklen_t address_size = sizeof address;
static pthread_t helper;
static pid_t child;

static void post(void)
{
    sem_post(&semaphore);
}
static void meet(void)
{
    pthread_barrier_wait(&barrier);
}
static void feed(void)
{
    CHECK(write(ends[1], "x", 1) == 1);
}
static void nothing(void)
{
}

static void signal_condition(void)
{
    pthread_mutex_lock(&mutex);
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
}

static void wake_futex(void)
{
    __atomic_store_n(&word, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

static void call_listener(void)
{
    CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, address_size) == 0);
}

static void end_child(void)
{
    kill(child, SIGKILL);
}

NAMED static void on_condition(void)
{
    pthread_cond_wait(&condition, &mutex);
}
NAMED static void on_semaphore(void)
{
    sem_wait(&semaphore);
}
NAMED static void on_barrier(void)
{
    pthread_barrier_wait(&barrier);
}
NAMED static void on_futex(void)
{
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
}
NAMED static void on_sleep(void)
{
    usleep(1000 * WAIT_MS);
}
NAMED static void on_poll(void)
{
    poll((struct pollfd[]){{ends[0], POLLIN, 0}}, one, -1);
}
NAMED static void on_epoll(void)
{
    epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, -1);
}
NAMED static void on_accept(void)
{
    CHECK(accept(listener, NULL, NULL) >= 0);
}
NAMED static void on_child(void)
{
    CHECK(waitpid(child, NULL, 0) == child);
}

NAMED static void on_join(void)
{
    pthread_join(helper, NULL);
    helper = 0;
}

NAMED static void on_read(void)
{
    char bytes[8];
    CHECK(read(ends[0], bytes, one) == 1);
}

NAMED static void on_recv(void)
{
    char bytes[8];
    CHECK(recv(ends[0], bytes, one, 0) == 1);
}

NAMED static void on_select(void)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    select(ends[0] + 1, &readable, NULL, NULL, NULL);
}

static int changing;

static void send_datagram(void)
{
    struct sockaddr_un to;
    socklen_t size = sizeof to;
    CHECK(getsockname(changing, (struct sockaddr *)&to, &size) == 0);
    CHECK(sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "x", 1, 0, (struct sockaddr *)&to, size) == 1);
}

NAMED static void on_socket_made_blocking(void)
{
    CHECK(fcntl(changing, F_SETFL, 0) == 0 && read(changing, &(char){0}, 1) == 1);
}

NAMED static void on_reused_number(void)
{
    CHECK(fcntl(changing, F_SETFL, O_NONBLOCK) == 0 && dup2(ends[0], changing) == changing);
    CHECK(read(changing, &(char){0}, 1) == 1);
}

static _Atomic bool has_begun;

NAMED static void *wake_later(void *wake)
{
    while (!has_begun || sleeping_call(getpid()) < 0)
        usleep(200);
    usleep(1000 * WAIT_MS);
    ((void (*)(void))wake)();
    return NULL;
}

NAMED static void time_wait(const char *name, void (*wait)(void), void (*wake)(void))
{
    has_begun = false;
    CHECK(pthread_create(&helper, NULL, wake_later, (void *)wake) == 0);
    has_begun = true;
    int64_t start = elapsed();
    wait();
    report(name, elapsed() - start);
    if (helper != 0)
        join_thread(helper);
    recv(ends[0], &(char){0}, 1, MSG_DONTWAIT);
}

NAMED static void nap_often(void)
{
    enum { NAPS = 3000 };
    int64_t start = elapsed();
    for (int i = 0; i < NAPS; i++)
        usleep(30);
    report("nap_often", elapsed() - start);
    report("naps", NAPS);
}

NAMED static void read_without_waiting(void)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    int64_t start = elapsed();
    FOR_CPU (MILLISECONDS(200))
        CHECK(read(fd, zeros, sizeof zeros) > 0);
    report("read_without_waiting", elapsed() - start);
}

#define TIME_WAIT(wait, wake) time_wait(#wait, wait, wake)

int main(void)
{
    if ((child = fork()) == 0)
        return (int)sleep(100);
    CHECK(sem_init(&semaphore, 0, 0) == 0 && pthread_barrier_init(&barrier, NULL, 2) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && (epoll_fd = epoll_create1(0)) >= 0);
    CHECK(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN}) ==
          0);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    CHECK(listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&address, &address_size) == 0);

    report("shortest", MILLISECONDS(WAIT_MS));
    TIME_WAIT(on_child, end_child);
    pthread_mutex_lock(&mutex);
    TIME_WAIT(on_condition, signal_condition);
    TIME_WAIT(on_semaphore, post);
    TIME_WAIT(on_barrier, meet);
    TIME_WAIT(on_join, nothing);
    TIME_WAIT(on_futex, wake_futex);
    TIME_WAIT(on_sleep, nothing);
    TIME_WAIT(on_read, feed);
    TIME_WAIT(on_recv, feed);
    TIME_WAIT(on_poll, feed);
    TIME_WAIT(on_select, feed);
    TIME_WAIT(on_epoll, feed);
    TIME_WAIT(on_accept, call_listener);
    changing = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    CHECK(bind(changing, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    TIME_WAIT(on_socket_made_blocking, send_datagram);
    TIME_WAIT(on_reused_number, feed);
    nap_often();
    read_without_waiting();
    return 0;
}
