/* Signal-safe. */
#include "agent/start/leaks_at_exit.h"

#include "agent/os/kernel.h"
#include "agent/start/lifecycle.h"
#include "agent/start/request.h"

__attribute__((destructor)) void leaks_at_exit(void)
{
    if (!lifecycle_session()->checks_leaks || kernel_in_vfork_child())
        return;
    struct recording *recording = recording_now();
    uint32_t tid = (uint32_t)KERNEL(gettid);
    struct iovec parts[WIRE_REQUEST_PARTS] = {{&tid, sizeof tid}};
    if (recording != NULL)
        answer_free(request_send(recording, WIRE_ASK_LEAKS, parts));
}
