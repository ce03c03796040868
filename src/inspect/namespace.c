#include "inspect/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_namespace(pid_t pid, const char *kind)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/ns/%s", pid, kind);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_ours(int network)
{
    struct stat own, other;
    return fstat(network, &other) != 0 ||
           (stat("/proc/self/ns/net", &own) == 0 && own.st_ino == other.st_ino);
}

/* An ordinary user's container is entered through its user namespace, which has no way back. So a
 * child that shares our descriptors goes in. */
static void replace_socket(int fd, int type, int network, int user)
{
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL);
    if (child != 0) {
        if (child > 0)
            TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
        return;
    }
    if (setns(network, CLONE_NEWNET) == 0 ||
        (setns(user, CLONE_NEWUSER) == 0 && setns(network, CLONE_NEWNET) == 0)) {
        int inside = socket(AF_UNIX, type, 0);
        dup3(inside, fd, O_CLOEXEC);
        close(inside);
    }
    syscall(SYS_exit, 0);
}

int namespace_socket(pid_t pid, int type)
{
    int network = open_namespace(pid, "net"), user = open_namespace(pid, "user");
    int fd = socket(AF_UNIX, type, 0);
    if (fd >= 0 && !is_ours(network))
        replace_socket(fd, type, network, user);
    close(network);
    close(user);
    return fd;
}
