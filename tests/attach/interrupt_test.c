#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inspect/interrupt.h"
#include "inspect/task.h"
#include "unit.h"

static void await_poll(pid_t child)
{
    struct task_call call;
    while (!task_read_call((struct task){child, child}, &call) ||
           task_call_reason(&call) != WIRE_ON_POLL)
        usleep(1000);
}

/* The sampler stops no sleeper on purpose, but a thread may fall asleep just before its stop. */
TEST(a_stop_does_not_fail_epoll_wait)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        int fd = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        close(ends[1]);
        epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event);
        _exit(epoll_wait(fd, &event, 1, -1) == 1 ? 0 : 1);
    }
    struct interrupter *interrupter = interrupt_open();
    await_poll(child);
    assert_true(interrupt_is_allowed(child));
    assert_null(interrupt_copy(interrupter, child, false));
    interrupt_close(interrupter);
    assert_int_equal(write(ends[1], "", 1), 1);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_stop_does_not_fail_epoll_wait)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
