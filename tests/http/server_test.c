#include "unit.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "http/server.h"

enum { LARGE_BYTES = 8 << 20 };

struct served {
    char name[64];
    struct http_listener *listener;
    struct http_server *server;
    sem_t entered;
};

static void start(struct served *served, http_handler *handler)
{
    snprintf(served->name, sizeof served->name, "server-test-%d", getpid());
    sem_init(&served->entered, 0, 0);
    served->listener = http_listen_abstract(served->name, NULL);
    assert_non_null(served->listener);
    served->server = http_server_start(served->listener, handler, served, NULL);
    assert_non_null(served->server);
}

static int ask(const struct served *served, const char *path)
{
    int fd = http_connect_abstract(served->name);
    assert_true(dprintf(fd, "GET %s HTTP/1.0\r\n\r\n", path) > 0);
    return fd;
}

static long status_of(int fd)
{
    char start[] = "HTTP/1.1 000";
    assert_int_equal(recv(fd, start, strlen(start), MSG_WAITALL), strlen(start));
    return strtol(strchr(start, ' '), NULL, 10);
}

static void answer_slowly(void *context, const struct http_request *request,
                          struct http_response *response)
{
    sem_post(&((struct served *)context)->entered);
    http_wait(request, 3600 * NS_PER_S);
    /* Longer than answers get to leave, as when names have yet to be looked up. */
    nanosleep(&(struct timespec){2, 300 * NS_PER_MS}, NULL);
    buffer_puts(&response->body, "late");
}

TEST(an_answer_that_takes_long_to_make_at_the_end_still_arrives)
{
    struct served served;
    start(&served, answer_slowly);
    int fd = ask(&served, "/");
    sem_wait(&served.entered);
    http_server_stop(served.server);
    assert_int_equal(status_of(fd), HTTP_OK);
    close(fd);
    http_listener_close(served.listener);
}

static void answer_by_size(__attribute__((unused)) void *context,
                           const struct http_request *request, struct http_response *response)
{
    size_t size = strcmp(request->path, "/large") == 0 ? LARGE_BYTES : 1;
    memset(buffer_reserve(&response->body, size), 'x', size);
    response->body.size = size;
}

static long status_for(const struct served *served, const char *path)
{
    int fd = ask(served, path);
    long status = status_of(fd);
    close(fd);
    return status;
}

TEST(clients_that_do_not_read_hold_only_so_much)
{
    struct served served;
    start(&served, answer_by_size);
    int stalled[HTTP_MAX_HELD_BYTES / LARGE_BYTES];
    for (size_t i = 0; i < COUNT_OF(stalled); i++) {
        stalled[i] = ask(&served, "/large");
        assert_int_equal(status_of(stalled[i]), HTTP_OK);
    }
    assert_int_equal(status_for(&served, "/large"), HTTP_UNAVAILABLE);
    assert_int_equal(status_for(&served, "/small"), HTTP_OK);

    struct buffer rest = {0};
    assert_true(file_read_fd(stalled[0], "the answer", (size_t)2 * LARGE_BYTES, &rest, NULL));
    assert_true(rest.size > LARGE_BYTES);
    buffer_free(&rest);
    while (status_for(&served, "/large") != HTTP_OK)
        sched_yield();
    for (size_t i = 0; i < COUNT_OF(stalled); i++)
        close(stalled[i]);
    http_server_stop(served.server);
    http_listener_close(served.listener);
}

TEST(a_wait_of_no_time_still_sees_that_the_client_left)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct http_request request = {.client_fd = ends[0], .stop_fd = -1};
    assert_int_equal(http_wait(&request, 0), HTTP_WAIT_ELAPSED);
    close(ends[1]);
    assert_int_equal(http_wait(&request, 0), HTTP_WAIT_CLIENT_LEFT);
    close(ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_that_takes_long_to_make_at_the_end_still_arrives),
        cmocka_unit_test(clients_that_do_not_read_hold_only_so_much),
        cmocka_unit_test(a_wait_of_no_time_still_sees_that_the_client_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
