/* kernel_clocks FILE COMMAND…: runs the command, passes SIGTERM and SIGINT on to it, and ends as it
 * did. Once all its descendants have ended, FILE gets "NAME NANOSECONDS" lines:
 *   used           the CPU time of them all, and of this process
 *   between_ticks  how much less the kernel's ticks saw of the command's first process than it used
 */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/programs/clocks.h"

static pid_t command;

static void pass_on(int number)
{
    kill(command, number);
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * 1000000000 + time.tv_usec * 1000;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && (command = fork()) >= 0);
    if (command == 0)
        CHECK(execvp(argv[2], argv + 2) == 0);
    signal(SIGTERM, pass_on);
    signal(SIGINT, pass_on);

    siginfo_t end;
    clockid_t clock;
    CHECK(waitid(P_PID, command, &end, WEXITED | WNOWAIT) == 0);
    CHECK(clock_getcpuclockid(command, &clock) == 0);
    int64_t between_ticks = read_clock(clock) - read_clock(by_ticks(clock));
    while (wait(NULL) > 0)
        continue;

    struct rusage all;
    CHECK(getrusage(RUSAGE_CHILDREN, &all) == 0);
    int64_t used = nanoseconds(all.ru_utime) + nanoseconds(all.ru_stime) + thread_cpu();
    FILE *file = fopen(argv[1], "w");
    CHECK(file != NULL);
    fprintf(file, "used %lld\nbetween_ticks %lld\n", (long long)used, (long long)between_ticks);
    CHECK(fclose(file) == 0);
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}
