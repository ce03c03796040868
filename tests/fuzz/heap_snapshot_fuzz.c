/* A process's memory, as the search for leaks gets it.
 *
 * The input is a list of stores of ten bytes each: the number of a word, and its value. The words
 * are those of a few mappings, where libc's data, its heaps, jemalloc and a thread can be.
 */
#include <string.h>

#include "inspect/leaks/leak_check.h"

enum { PAGE = 4096, WORDS = 4096, STORE_SIZE = 10, SAMPLES = 4 };

static const struct {
    uint64_t start;
    const char *path;
} places[] = {
    {0x550000000000, "[heap]"}, {0x7f0000000000, ""},           {0x7f0010000000, ""},
    {0x7f0020000000, ""},       {0x7f0030000000, "/libc.so.6"}, {0x7ff000000000, "[stack]"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The last page of each mapping was not copied. */
static void lay_out(struct snapshot *snapshot, uint64_t *words)
{
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        uint64_t start = places[i].start, end = start + WORDS * sizeof *words;
        VEC_PUSH(&snapshot->map.mappings, {.start = start,
                                           .end = end + PAGE,
                                           .inode = *places[i].path == '/',
                                           .is_readable = true,
                                           .is_writable = true,
                                           .path = places[i].path});
        VEC_PUSH(&snapshot->runs, {start, end, words + i * WORDS});
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t *words = xcalloc(COUNT_OF(places) * WORDS, sizeof *words);
    for (; size >= STORE_SIZE; data += STORE_SIZE, size -= STORE_SIZE)
        memcpy(&words[(data[0] | data[1] << 8) % (COUNT_OF(places) * WORDS)], data + 2,
               sizeof *words);
    struct snapshot snapshot = {0};
    lay_out(&snapshot, words);

    /* The stack's first words stand for the registers and for the heap profile. */
    const uint64_t *given = words + (COUNT_OF(places) - 1) * WORDS;
    struct paused_thread thread = {.tid = 1, .call = (long)given[0], .thread_pointer = given[1]};
    thread.registers.value[ARCH_SP] = given[2];
    thread.registers.known = ARCH_BIT(ARCH_SP) | ARCH_BIT(ARCH_PC);
    VEC_PUSH(&snapshot.threads, thread);
    struct leak_question question = {&snapshot, .most_bytes = 1 << 20};
    for (uint32_t i = 0; i < SAMPLES; i++)
        VEC_PUSH(&question.samples, {given[3 + 2 * i], given[4 + 2 * i], 1 + i, i, .row = i});

    struct leak_answer answer = {0};
    leak_check(&question, &answer, NULL);
    VEC_EACH (share, &answer.shares)
        if (share->node >= answer.owners.nodes.count || share->objects < 0 || share->bytes < 0)
            abort();
    leak_answer_free(&answer);
    VEC_FREE(&question.samples);
    snapshot_free(&snapshot);
    free(words);
    return 0;
}
