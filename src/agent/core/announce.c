/* Signal-safe. */
#include "agent/core/announce.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/os/text.h"

static char executable_path[PATH_MAX];

void announce_start(void)
{
    /* Under `ld.so PROGRAM` there is no interpreter, and /proc names the loader. */
    if (getauxval(AT_BASE) != 0 &&
        KERNEL(readlinkat, AT_FDCWD, "/proc/self/exe", executable_path, PATH_MAX - 1) > 0)
        return;
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    struct line path = line_start(executable_path, sizeof executable_path);
    line_add_absolute(&path, started_as != NULL ? started_as : "");
}

const char *announce_executable_path(void)
{
    return executable_path;
}

static uint64_t page_start(uint64_t address)
{
    return address & -(uint64_t)ARCH_PAGE_SIZE;
}

static void describe(const struct object *object, struct wire_object *record)
{
    const struct object_file *file = object->file;
    *record = (struct wire_object){
        .index = object->index,
        .flags = (file->role == OBJECT_EXECUTABLE ? WIRE_OBJECT_EXECUTABLE : 0) |
                 (file->role == OBJECT_VDSO ? WIRE_OBJECT_VDSO : 0),
        .bias = object->bias,
        .start = object->bias + page_start(file->extent.start),
        .end = object->bias + file->extent.end,
        .text_start = object->bias + page_start(file->text.start),
        .text_end = object->bias + page_start(file->text.end + ARCH_PAGE_SIZE - 1),
        .text_offset = page_start(file->text_offset),
        .build_id_size = file->build_id_size <= sizeof record->build_id ? file->build_id_size : 0,
    };
    memcpy(record->build_id, (const void *)(object->bias + file->build_id), record->build_id_size);
}

bool announce_object(struct recording *recording, const struct object *object,
                     enum priority priority)
{
    struct object_file *file = object->file;
    if (atomic_load_explicit(&file->announced, memory_order_acquire) == recording->epoch)
        return true;

    /* The path is built in the ring, since the host's stack may have no room for it. */
    const char *name = file->role == OBJECT_EXECUTABLE ? executable_path : object->path;
    bool is_relative = name[0] != '/' && file->role != OBJECT_VDSO;
    size_t path_size = is_relative ? PATH_MAX : text_cut_length(name, PATH_MAX) + 1;
    size_t size = sizeof(struct wire_object) + path_size;
    struct wire_object *record = record_claim(recording, size, priority);
    if (record == NULL)
        return false;
    describe(object, record);
    struct line path = line_start(record->path, path_size);
    (is_relative ? line_add_absolute : line_add)(&path, name);
    record_commit(recording, record, size, WIRE_OBJECT, self.tid);
    atomic_store_explicit(&file->announced, recording->epoch, memory_order_release);

    /* The collector should open a library before the host can unload and delete it. */
    if (file->role == OBJECT_LIBRARY)
        recording_ring_doorbell(recording);
    return true;
}
