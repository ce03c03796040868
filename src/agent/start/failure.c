#include "agent/start/failure.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/os/kernel.h"
#include "agent/os/quiet_write.h"
#include "agent/os/text.h"

static __thread struct {
    int code;
    char message[400];
} failure;

bool failure_set(int code, const char *const *parts)
{
    struct line message = line_start(failure.message, sizeof failure.message);
    for (; *parts != NULL; parts++)
        line_add_part(&message, *parts, text_cut_length(*parts, message.size - 1 - message.length));
    failure.code = code;
    return false;
}

bool failure_of_kernel(long result, const char *what)
{
    const char *text = strerrordesc_np((int)-result);
    return FAIL((int)-result, what, ": ", text != NULL ? text : "unknown error");
}

int failure_code(void)
{
    return failure.code;
}

const char *failure_message(void)
{
    return failure.message;
}

int failure_result(bool succeeded)
{
    if (!succeeded)
        errno = failure.code;
    return succeeded ? 0 : -1;
}

void failure_warn(const char *first, const char *second)
{
    const char *parts[] = {"sonde: ", first, second, "\n"};
    struct iovec pieces[4];
    for (int i = 0; i < 4; i++)
        pieces[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    uint64_t mask = quiet_write_begin();
    quiet_write_end(mask, KERNEL(writev, STDERR_FILENO, pieces, 4));
}
