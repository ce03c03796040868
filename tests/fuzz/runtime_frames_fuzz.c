/* A process whose memory is the input, from 0x10000 on, with every runtime in it.
 *
 * The input starts with the pc, sp and fp of a stack, as offsets of two bytes, and with a byte that
 * chooses the runtime. The layouts put all fields of an object among its first words. */
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "unwind/generated/generated.h"

enum { BASE = 0x10000, HEADER_SIZE = 8, HEAP = BASE + 0x800, SEGMENTS = BASE + 0x40 };

static const uint8_t *image;
static size_t image_size;
static struct generated_runtimes runtimes;

bool unwind_enter_module(struct unwind *unwind, uintptr_t address)
{
    (void)unwind, (void)address;
    return false;
}

bool unwind_find_rules(struct unwind *unwind, uintptr_t address, struct cfi_frame *frame)
{
    (void)unwind, (void)address, (void)frame;
    return false;
}

static bool copy(struct generated_walk *walk, uintptr_t address, void *out, size_t size)
{
    (void)walk;
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = address + i - BASE < image_size ? image[address + i - BASE] : 0;
    return address - BASE < image_size;
}

bool unwind_read_code(struct unwind *unwind, uintptr_t address, uint8_t *out, size_t size)
{
    (void)unwind;
    return copy(NULL, address, out, size);
}

static bool fill(const struct memory *memory, uintptr_t start)
{
    return copy(NULL, start, memory->window, memory->window_size);
}

static bool begin(struct generated_walk *walk)
{
    walk->runtimes = &runtimes;
    walk->loader = BASE + HEADER_SIZE;
    walk->is_late = image[7] & 1;
    return true;
}

static bool knows(struct generated_walk *walk, uint64_t id)
{
    (void)walk, (void)id;
    return false;
}

static void define_function(struct generated_walk *walk, uint64_t id,
                            const struct generated_function *function)
{
    (void)walk;
    if (!(id & GENERATED_ID_BIT) || function->name.bytes[function->name.length] != '\0' ||
        function->file.length >= GENERATED_MAX_TEXT)
        abort();
}

static void define_site(struct generated_walk *walk, uint64_t id,
                        const struct generated_call *calls, size_t count)
{
    (void)walk, (void)id;
    if (count == 0 || count > GENERATED_MAX_CALLS || calls[count - 1].function == 0)
        abort();
}

static void make_hotspot(struct hotspot_layout *jvm)
{
    unsigned index = 0;
#define PLACE_FIELD(name, theirs) jvm->name = (struct hotspot_field){index++ % 12 * 4, 4};
    EACH_HOTSPOT_FIELD(PLACE_FIELD)
    jvm->block_size = jvm->pool_size = jvm->body_size = jvm->place_size = 16;
    jvm->code[0] = (struct hotspot_heap){{HEAP, HEAP + 0x800}, HEAP + 0x800, BASE, SEGMENTS, 7};
    jvm->interpreter_start = HEAP;
    jvm->interpreter_end = HEAP + 0x80;
}

/* As in Node.js 20. */
static const struct v8_layout v8 = {8,  -8, -16, 4,  12, 262, 261, 167, 24, 32, 16, 32, 2, 8,
                                    16, 56, 128, 12, 16, 7,   8,   0,   1,  3,  2,  27, 0};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct generated_host host = {begin, copy, knows, define_function,
                                               .define_site = define_site};
    static struct unwind unwind;
    if (size < HEADER_SIZE)
        return 0;
    image = data;
    image_size = size;
    memset(&runtimes, 0, sizeof runtimes);
    make_hotspot(&runtimes.hotspot);
    runtimes.v8 = v8;
    runtimes.hotspot_state = data[6] & 1 ? RUNTIME_READABLE : RUNTIME_UNSEEN;
    runtimes.v8_state = data[6] & 2 ? RUNTIME_READABLE : RUNTIME_UNSEEN;
    generated_add_descriptor(&runtimes, data[6] & 4 ? BASE + HEADER_SIZE : 0);

    uint16_t offsets[3];
    memcpy(offsets, data, sizeof offsets);
    struct registers start = {{[ARCH_PC] = BASE + offsets[0],
                               [ARCH_SP] = BASE + offsets[1],
                               [ARCH_FP] = BASE + offsets[2]},
                              ARCH_BIT(ARCH_PC) | ARCH_BIT(ARCH_SP) | ARCH_BIT(ARCH_FP)};
    uint8_t window[64];
    struct generated_walk walk = {0};
    unwind.memory = (struct memory){.window = window, .window_size = sizeof window, .fill = fill};
    generated_prepare(&walk, &host, &unwind);
    unwind_stack(&unwind, &start, true);
    if (unwind.count > UNWIND_MAX_FRAMES)
        abort();
    return 0;
}
