#include "cli/record/injector.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/record/descriptors.h"
#include "cli/record/launch.h"
#include "inspect/interrupt.h"
#include "inspect/target.h"

enum injector_action { INJECTOR_JOIN, INJECTOR_ADD, INJECTOR_LEAVE };

struct injector_request {
    enum injector_action action;
    struct inject_target target;
    struct wire_session session;
};

struct injector {
    pid_t child; /* 0 where this process does the work itself. */
    int socket;
    pid_t sonde;
    char *agent;
    struct symbolizer *symbolizer;
    struct wire_session session;
    VEC(struct inject_target) targets; /* Those that were recorded come first. */
};

static void add_target(struct injector *injector, struct inject_target target)
{
    VEC_EACH (known, &injector->targets)
        if (known->pid == target.pid && known->start_ticks == target.start_ticks)
            return;
    VEC_PUSH(&injector->targets, target);
}

static void add_children(struct injector *injector, struct inject_target parent)
{
    pid_list children = {0};
    struct target_stat stat;
    if (target_read_stat((struct task){parent.pid, 0}, &stat) &&
        stat.start_ticks == parent.start_ticks)
        target_list_all_children(parent.pid, &children);
    VEC_EACH (child, &children)
        if (*child != injector->sonde && *child != getpid() &&
            target_read_stat((struct task){*child, 0}, &stat))
            add_target(injector, (struct inject_target){*child, stat.start_ticks});
    VEC_FREE(&children);
}

/* A process's children are listed once it has been left, since until then it forks with hooks. */
static pid_t leave_all(struct injector *injector)
{
    pid_t kept = 0;
    for (size_t i = 0, recorded = injector->targets.count; i < injector->targets.count; i++) {
        struct inject_target target = injector->targets.items[i];
        enum inject_result result = inject_leave(injector->symbolizer, target, &injector->session);
        struct target_stat stat;
        bool is_left =
            result == INJECT_DONE || result == INJECT_NOT_LOADED || result == INJECT_GONE;
        if (i < recorded && !is_left && target_read_stat((struct task){target.pid, 0}, &stat) &&
            !stat.has_ended && stat.is_loaded)
            kept = target.pid;
        add_children(injector, target);
    }
    injector->targets.count = 0;
    return kept;
}

static int carry_out(struct injector *injector, struct injector_request request)
{
    if (request.action == INJECTOR_LEAVE)
        return leave_all(injector);
    enum inject_result result = INJECT_DONE;
    if (request.action == INJECTOR_JOIN) {
        injector->session = request.session;
        result =
            inject_join(injector->symbolizer, request.target, &request.session, injector->agent);
    }
    if (result == INJECT_DONE)
        add_target(injector, request.target);
    return result;
}

static _Noreturn void serve(struct injector *injector, int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "sonde-injector");
    prctl(PR_SET_TIMERSLACK, 1);
    unsetenv("DEBUGINFOD_URLS");
    descriptors_close_others(socket);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        descriptors_release(fd);
    for (struct injector_request request; recv(socket, &request, sizeof request, 0) > 0;)
        send(socket, &(int){carry_out(injector, request)}, sizeof(int), MSG_NOSIGNAL);
    leave_all(injector);
    _exit(0);
}

struct injector *injector_open(struct error *err)
{
    char *agent = launch_find_agent(err);
    if (agent == NULL)
        return NULL;
    struct injector *injector = xmalloc(sizeof *injector);
    *injector = (struct injector){
        .sonde = getpid(), .agent = agent, .symbolizer = symbolizer_create(), .socket = -1};
    symbolizer_set_budget(injector->symbolizer, 0); /* Functions' names are enough. */
    int ends[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (child == 0)
        serve(injector, ends[1]);
    close(ends[1]);
    injector->socket = ends[0];
    injector->child = MAX(child, 0);
    return injector;
}

static void end_child(struct injector *injector)
{
    close(injector->socket);
    if (injector->child != 0)
        TEMP_FAILURE_RETRY(waitpid(injector->child, NULL, 0));
    injector->socket = -1;
    injector->child = 0;
}

/* If the child has been killed, the work goes on here. */
static int ask(struct injector *injector, struct injector_request request)
{
    int answer;
    if (send(injector->socket, &request, sizeof request, MSG_NOSIGNAL) > 0 &&
        TEMP_FAILURE_RETRY(recv(injector->socket, &answer, sizeof answer, 0)) > 0)
        return answer;
    end_child(injector);
    return carry_out(injector, request);
}

enum inject_result injector_join(struct injector *injector, struct inject_target target,
                                 const struct wire_session *session)
{
    struct injector_request request = {INJECTOR_JOIN, target, *session};
    enum inject_result result = ask(injector, request);
    /* Yama lets a process trace its own descendants, which are not the child's. */
    if (result == INJECT_DENIED && injector->session.name == 0 &&
        interrupt_is_allowed(target.pid)) {
        end_child(injector);
        result = ask(injector, request);
    }
    injector->session = *session;
    if (result == INJECT_DONE)
        add_target(injector, target);
    return result == INJECT_DENIED && target_must_invite() ? INJECT_DENIED_BY_YAMA : result;
}

void injector_add(struct injector *injector, struct inject_target target)
{
    ask(injector, (struct injector_request){INJECTOR_ADD, .target = target});
}

pid_t injector_close(struct injector *injector)
{
    if (injector == NULL)
        return 0;
    pid_t kept = ask(injector, (struct injector_request){.action = INJECTOR_LEAVE});
    end_child(injector);
    symbolizer_destroy(injector->symbolizer);
    VEC_FREE(&injector->targets);
    free(injector->agent);
    free(injector);
    return kept;
}
