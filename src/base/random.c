#include "base/random.h"

#include <fcntl.h>
#include <unistd.h>

/* Not getrandom(), which some sandboxes forbid. */
bool random_fill(void *data, size_t size, struct error *err)
{
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    bool is_read = (fd >= 0 && read(fd, data, size) == (ssize_t)size) ||
                   error_set_errno(err, "cannot read /dev/urandom");
    if (fd >= 0)
        close(fd);
    return is_read;
}
