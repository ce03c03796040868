/* Installs no signal handlers and so never retries a wait: sleeps, polls and timed waits
 * must run to their timeouts. Its compute threads block signals, as worker pools often do. */
#include "common.h"
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

static int epoll_fd, sockets[2];
static sem_t never_posted, posted;

static void wait_in_every_way(void)
{
    spin(300000);
    CHECK(nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL) == 0);
    spin(300000);
    CHECK(poll(&(struct pollfd){.fd = sockets[0], .events = POLLIN}, 1, 2) == 0);
    spin(300000);
    CHECK(epoll_wait(epoll_fd, &(struct epoll_event){0}, 1, 2) == 0);
    spin(300000);
    CHECK(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = 2000}) == 0);
    spin(300000);
    struct timespec deadline = deadline_after(CLOCK_REALTIME, 2);
    CHECK(sem_timedwait(&never_posted, &deadline) == -1 && errno == ETIMEDOUT);
    spin(300000);
    char byte;
    CHECK(recv(sockets[0], &byte, 1, 0) == -1 && errno == EAGAIN);
}

static void *wait_until_posted(void *argument)
{
    CHECK(sem_wait(&posted) == 0);
    return argument;
}

int main(void)
{
    struct timeval timeout = {.tv_usec = 2000};
    CHECK((epoll_fd = epoll_create1(0)) >= 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    CHECK(sem_init(&never_posted, 0, 0) == 0 && sem_init(&posted, 0, 0) == 0);

    struct crew computers, waiters;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    crew_start(&computers, 1, mixed_work);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);

    pthread_t sleeper = start_thread(wait_until_posted, NULL);
    crew_start(&waiters, 3, wait_in_every_way);
    FOR_SECONDS (1.2)
        wait_in_every_way();
    CHECK(sem_post(&posted) == 0);
    join_thread(sleeper);
    crew_stop(&waiters);
    crew_stop(&computers);
    return report_ok();
}
