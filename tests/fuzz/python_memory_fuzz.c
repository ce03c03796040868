/* The memory of a process, read as an ELF object, as line tables and as each version's frames. Its
 * address 0x1000 is the input's start, which holds the thread state. */
#include <stdlib.h>
#include <string.h>

#include "python/lines.h"
#include "python/stack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { START = 0x1000 };

struct image {
    const uint8_t *data;
    size_t size;
};

static bool read_image(void *source, uintptr_t address, void *out, size_t size)
{
    const struct image *image = source;
    if (!span_holds((struct span){START, START + image->size}, address, size))
        return false;
    memcpy(out, image->data + (address - START), size);
    return true;
}

static uint64_t add_frame(void *context, const struct python_frame *frame)
{
    (void)context;
    if (strlen(frame->name) > frame->name_length || frame->name_length >= PYTHON_NAME_SIZE ||
        strlen(frame->file) > frame->file_length || frame->file_length >= PYTHON_FILE_SIZE)
        abort();
    return 1;
}

static bool visit(void *context, uintptr_t state, uintptr_t handle)
{
    return context == NULL && state == handle;
}

static void merge(const struct python_reader *reader, unsigned minor, size_t size)
{
    static struct unwind native;
    static struct python_stack stack;
    static uint64_t stack_pointers[UNWIND_MAX_FRAMES];
    struct python_interpreter python = {.layout = python_layout_of(minor),
                                        .extent = {START, START + size},
                                        .evaluator = {{START, START + 1}},
                                        .first_interpreter = START};
    native.count = size % 2 ? 6 : UNWIND_MAX_FRAMES;
    native.is_truncated = size % 4 < 2;
    native.stack_pointers = stack_pointers;
    for (size_t i = 0; i < native.count; i++) {
        native.frames[i] = START + i % 2;
        stack_pointers[i] = START + i * 128;
    }
    stack = (struct python_stack){
        .frames = {&python, reader, .careful = reader}, .native = &native, .add_frame = add_frame};
    if (python_merge(&stack, START, 0) == PYTHON_MERGED && stack.count > UNWIND_MAX_FRAMES)
        abort();
    python_visit_threads(&python, reader, visit, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image image = {data, size};
    struct python_reader reader = {read_image, &image};
    struct python_exports exports;
    struct python_interpreter python;
    if (python_exports_open(&exports, &reader, START))
        python_identify(&python, &exports);
    for (unsigned minor = PYTHON_OLDEST; minor <= PYTHON_NEWEST; minor++) {
        python_find_line(&reader, minor, (struct span){START, START + size}, 1000, &(int64_t){1});
        merge(&reader, minor, size);
    }
    return 0;
}
