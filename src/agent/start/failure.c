#include "agent/start/failure.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/core/thread.h"
#include "agent/os/kernel.h"
#include "agent/os/libc.h"
#include "agent/os/quiet_write.h"
#include "agent/os/text.h"

static __thread int last_code;

/* Not in thread-local storage, of which a library that is loaded late may take little. */
static char *message_text(void)
{
    static char without_scratch[sizeof this_thread.scratch->failure];
    return this_thread.scratch != NULL ? this_thread.scratch->failure : without_scratch;
}

bool failure_set(int code, const char *const *parts)
{
    thread_adopt(NULL);
    struct line message = line_start(message_text(), sizeof this_thread.scratch->failure);
    for (; *parts != NULL; parts++)
        line_add_part(&message, *parts, text_cut_length(*parts, message.size - 1 - message.length));
    last_code = code;
    return false;
}

bool failure_of_kernel(long result, const char *what)
{
    const char *text = libc_error_text((int)-result);
    return FAIL((int)-result, what, ": ", text != NULL ? text : "unknown error");
}

int failure_code(void)
{
    return last_code;
}

const char *failure_message(void)
{
    return last_code != 0 ? message_text() : "";
}

int failure_result(bool succeeded)
{
    if (!succeeded)
        errno = last_code;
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
