#include "cli/record/descriptors.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

void descriptors_release(int fd)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nowhere < 0)
        nowhere = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); /* Anything, to keep the number taken. */
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

void descriptors_close_others(int kept)
{
    for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
        close(fd);
    closefrom((kept > STDERR_FILENO ? kept : STDERR_FILENO) + 1);
}
