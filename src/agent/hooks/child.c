/* Waits for a child. They also tell of a crash that the child itself could not record. */
#include <sys/resource.h>

#include "agent/hooks/wrappers.h"
#include "agent/samplers/crash.h"
#include "agent/samplers/wait.h"

static void note_status(pid_t child, const int *status)
{
    if (child > 0 && status != NULL && WIFSIGNALED(*status))
        crash_note_child(child, WTERMSIG(*status));
}

static void note_info(int result, const siginfo_t *info)
{
    if (result == 0 && info != NULL && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        crash_note_child(info->si_pid, info->si_status);
}

#define CHILD_WAIT(name, parameters, arguments, can_wait, note, status)                            \
    int wrap_##name parameters                                                                     \
    {                                                                                              \
        struct timed_wait timing;                                                                  \
        if (can_wait)                                                                              \
            wait_begin(&timing, WIRE_ON_CHILD, 0, 0, WRAPPER_FRAME);                               \
        int result = CALL_REAL(name, arguments);                                                   \
        if (can_wait)                                                                              \
            wait_end(&timing, false);                                                              \
        note(result, status);                                                                      \
        return result;                                                                             \
    }

/* clang-format off */
CHILD_WAIT(waitpid, (pid_t child, int *status, int options),
           (child, status, options), !(options & WNOHANG), note_status, status)
CHILD_WAIT(wait3, (int *status, int options, struct rusage *usage),
           (status, options, usage), !(options & WNOHANG), note_status, status)
CHILD_WAIT(wait4, (pid_t child, int *status, int options, struct rusage *usage),
           (child, status, options, usage), !(options & WNOHANG), note_status, status)
CHILD_WAIT(waitid, (idtype_t kind, id_t id, siginfo_t *info, int options),
           (kind, id, info, options), !(options & WNOHANG), note_info, info)
CHILD_WAIT(wait, (int *status), (status), true, note_status, status)
/* clang-format on */
