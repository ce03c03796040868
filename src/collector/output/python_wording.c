#include "collector/output/python_wording.h"

#include "python/layouts.h"
#include "wire/records.h"

static void put_version(struct buffer *out, int64_t version)
{
    int level = (int)(version >> 4 & 0xf);
    if (version == 0)
        buffer_printf(out, "a Python older than 3.%d", PYTHON_OLDEST);
    else
        buffer_printf(out, "%sPython %d.%d", level == 0xa || level == 0xb ? "a preview of " : "",
                      (int)(version >> 24 & 0xff), (int)(version >> 16 & 0xff));
}

void python_put_note(struct buffer *out, const struct note *note)
{
    switch (note->numbers[0]) {
    case WIRE_PYTHON_OTHER_VERSION:
        buffer_puts(out, "has only native frames: it runs ");
        put_version(out, note->numbers[1]);
        buffer_printf(out, ", and Sonde reads the releases of 3.%d to 3.%d.", PYTHON_OLDEST,
                      PYTHON_NEWEST);
        break;
    case WIRE_PYTHON_OTHER_BUILD:
        buffer_puts(out, "has only native frames: it runs a build of ");
        put_version(out, note->numbers[1]);
        buffer_puts(out, " that is free-threaded or traces references, which Sonde cannot read.");
        break;
    case WIRE_PYTHON_UNREADABLE:
        buffer_puts(out, "has only native frames in some stacks, whose Python frames could not be "
                         "read. Those show _PyEval_EvalFrameDefault.");
        break;
    case WIRE_PYTHON_POOLS_LATE:
        buffer_puts(out,
                    "has Python's objects of up to 512 bytes in its heap only from when it had "
                    "used about 0.1 s or 4 MB. PYTHONMALLOC=malloc shows them from the start.");
        break;
    default:
        buffer_puts(out, "has hooks on Python's allocator, as tracemalloc and -X dev put there, so "
                         "its heap lacks the objects of up to 512 bytes. PYTHONMALLOC=malloc shows "
                         "them.");
    }
}
