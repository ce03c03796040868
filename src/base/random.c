#include "base/random.h"

#include <fcntl.h>
#include <unistd.h>

/* Neither source is enough: some sandboxes forbid the call, and a chroot may lack the file. */
bool random_fill(void *data, size_t size, struct error *err)
{
    if (getentropy(data, size) == 0)
        return true;
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    bool is_read = (fd >= 0 && read(fd, data, size) == (ssize_t)size) ||
                   error_set_errno(err, "cannot read /dev/urandom");
    if (fd >= 0)
        close(fd);
    return is_read;
}
