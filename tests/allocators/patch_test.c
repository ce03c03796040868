/* Patches hand-made functions and runs them. Each returns its first argument plus one. */
#include <string.h>
#include <sys/mman.h>

#include "arch/disassembly.h"
#include "arch/patch_plan.h"
#include "symbols/disassemble.h"
#include "unit.h"

enum { PADDING_AT = 0, FUNCTION_AT = 16, TRAMPOLINE_AT = 512 };

#define CODE(bytes)                                                                                \
    (struct arch_code)                                                                             \
    {                                                                                              \
        (const uint8_t *)(bytes), FUNCTION_AT, sizeof(bytes) - 1                                   \
    }

typedef size_t test_function(size_t size);

static __thread __attribute__((used)) volatile uint64_t countdown;
static volatile size_t gate_calls;
static bool has_padding;
static uint8_t *page;

static __attribute__((used)) size_t on_gate(size_t a, size_t b, size_t c, size_t d, size_t e,
                                            size_t f, test_function *original)
{
    (void)b, (void)c, (void)d, (void)e, (void)f;
    gate_calls++;
    return original(a);
}

static __attribute__((used)) void on_exception(void)
{
}

void test_gate(void);
ARCH_DEFINE_GATE(test_gate, on_gate, on_exception);

static const struct cs_insn *decode(void *decoder, struct arch_code code)
{
    return decoder_read(decoder, code.bytes, code.size, code.address);
}

static uint64_t take_padding(void *context, uint64_t low, uint64_t high, uint8_t *copy)
{
    (void)context, (void)low, (void)high;
    memset(copy, 0, ARCH_JUMP_SIZE);
    return has_padding ? PADDING_AT + 1 : 0;
}

static bool plan(struct arch_code function, bool others_run, uint64_t entered,
                 struct arch_patch *patch)
{
    struct instruction_decoder *decoder = decoder_open();
    assert_non_null(decoder);
    struct arch_patch_request request = {.function = function,
                                         .entered = entered,
                                         .others_run = others_run,
                                         .block = -1,
                                         .count = -1,
                                         .arity = 1,
                                         .context = decoder,
                                         .decode = decode,
                                         .take_padding = take_padding};
    bool is_planned = arch_plan_patch(&request, patch);
    decoder_close(decoder);
    return is_planned;
}

/* A thread that was stopped at the start of any instruction finds that instruction, or the jump. */
static void assert_one_instruction_changed(struct arch_code function, size_t site)
{
    size_t end = site + arch_decode(function.bytes + site, function.size - site).size;
    assert_memory_equal(page + FUNCTION_AT, function.bytes, site);
    assert_memory_equal(page + FUNCTION_AT + end, function.bytes + end, function.size - end);
}

/* Returns where the jump is. */
static size_t run_patched(struct arch_code function, bool others_run)
{
    struct arch_patch patch;
    assert_true(plan(function, others_run, 0, &patch));
    page = mmap(NULL, ARCH_SMALLEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page + FUNCTION_AT, function.bytes, function.size);
    __builtin___clear_cache((char *)page, (char *)page + TRAMPOLINE_AT);
    uint8_t *trampoline = page + TRAMPOLINE_AT;
    const uintptr_t values[LINK_COUNT] = {[LINK_OBJECT] = (uintptr_t)page,
                                          [LINK_COUNTDOWN] =
                                              (uintptr_t)ARCH_THREAD_OFFSET(countdown),
                                          [LINK_ENTRY] = (uintptr_t)trampoline + patch.original,
                                          [LINK_GATE] = (uintptr_t)test_gate};
    assert_true(arch_patch_is_sound(&patch) && arch_patch_fits(&patch, (uintptr_t)page));
    assert_true(arch_patch_link(&patch, values, trampoline));
    arch_patch_apply(&patch, (uintptr_t)page, trampoline);
    assert_false(arch_patch_fits(&patch, (uintptr_t)page));
    if (others_run)
        assert_one_instruction_changed(function, patch.site);

    test_function *volatile call = (test_function *)(page + FUNCTION_AT);
    countdown = 100;
    gate_calls = 0;
    assert_int_equal(call(60), 61);
    assert_true(countdown == 40 && gate_calls == 0);
    assert_int_equal(call(40), 41);
    assert_true(countdown == 40 && gate_calls == 1);

    arch_patch_undo(&patch, (uintptr_t)page, trampoline);
    assert_memory_equal(page + FUNCTION_AT, function.bytes, function.size);
    munmap(page, ARCH_SMALLEST_PAGE);
    return patch.site;
}

#if defined(__aarch64__)
#define ANSWER "\x00\x04\x00\x91" /* add x0, x0, 1 */
#define RETURN "\xc0\x03\x5f\xd6"
#define TRAP "\x00\x00\x20\xd4"
#define BTI "\x5f\x24\x03\xd5"
#define SIGN "\x3f\x23\x03\xd5"
#define CHECK "\xbf\x23\x03\xd5"
/* stp x29, x30, [sp, -16]!; …; ldp */
#define FRAMED "\xfd\x7b\xbf\xa9" ANSWER "\xfd\x7b\xc1\xa8"

TEST(landing_pads_stay_and_signatures_hold)
{
    assert_int_equal(run_patched(CODE(FRAMED RETURN), true), 0);
    assert_int_equal(run_patched(CODE(BTI ANSWER RETURN), true), 4);
    assert_int_equal(run_patched(CODE(SIGN FRAMED CHECK RETURN), true), 4);
    assert_int_equal(run_patched(CODE(BTI SIGN FRAMED CHECK RETURN), true), 4);
}

TEST(distances_are_kept)
{
    run_patched(CODE("\x02\x00\x00\x14" TRAP ANSWER RETURN), true); /* b */
    run_patched(CODE("\x40\x00\x00\xb5" TRAP ANSWER RETURN), true); /* cbnz x0 */
    run_patched(CODE("\x60\x00\x00\xb4" ANSWER RETURN TRAP), true); /* cbz x0 */
    run_patched(CODE("\x40\x00\x18\x37" TRAP ANSWER RETURN), true); /* tbnz w0, 3 */
    /* adr x1, one; ldrb w1, [x1]; add x0, x0, x1; ret; one: */
    run_patched(CODE("\x81\x00\x00\x10\x21\x00\x40\x39\x00\x00\x01\x8b" RETURN "\x01"), true);
    /* adrp x1, .; ldrb w1, [x1, 32]; the same */
    run_patched(CODE("\x01\x00\x00\x90\x21\x80\x40\x39\x00\x00\x01\x8b" RETURN "\x01"), true);
}

TEST(what_is_unsafe_is_refused)
{
    struct arch_patch patch;
    assert_false(plan(CODE(BTI), false, 0, &patch));
    assert_false(plan(CODE(BTI ANSWER RETURN), false, 1 << 4, &patch));
    assert_false(plan(CODE(BTI ANSWER "\xe0\xff\xff\xb5" RETURN), false, 0, &patch)); /* A loop. */
    assert_false(plan(CODE("\x01\x00\x00\x94" RETURN), false, 0, &patch));            /* bl */
    assert_false(plan(CODE("\x41\x00\x00\x58" RETURN), false, 0, &patch)); /* ldr x1, =… */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(landing_pads_stay_and_signatures_hold),
        cmocka_unit_test(distances_are_kept),
        cmocka_unit_test(what_is_unsafe_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
#define ANSWER "\x48\x8d\x47\x01" /* lea 1(%rdi), %rax */

/* push %rbx; push %r12; mov %rdi,%rbx; sub $24,%rsp; mov $7,%eax; …; add; pop; pop; ret */
#define PUSHES                                                                                     \
    "\x53\x41\x54\x48\x89\xfb\x48\x83\xec\x18\xb8\x07\x00\x00\x00\x48\x8d\x43\x01"                 \
    "\x48\x83\xc4\x18\x41\x5c\x5b\xc3"

TEST(alone_the_first_instructions_are_replaced)
{
    assert_int_equal(run_patched(CODE(PUSHES), false), 0);
    assert_int_equal(run_patched(CODE("\xf3\x0f\x1e\xfa" PUSHES), false), 4);
}

TEST(among_threads_a_later_one_is_and_the_pushes_are_taken_back)
{
    assert_int_equal(run_patched(CODE(PUSHES), true), 10);
    assert_int_equal(run_patched(CODE("\xf3\x0f\x1e\xfa" PUSHES), true), 14);
}

TEST(short_instructions_need_padding)
{
    struct arch_code function = CODE("\x48\x85\xff\x74\x04" ANSWER "\xc3"); /* test; je */
    assert_false(plan(function, true, 0, &(struct arch_patch){0}));
    run_patched(function, false);
    has_padding = true;
    assert_int_equal(run_patched(function, true), 0);
    has_padding = false;
}

TEST(distances_and_calls_are_kept)
{
    /* mov one(%rip),%rax; add %rdi,%rax; ret; one: */
    run_patched(CODE("\x48\x8b\x05\x04\x00\x00\x00\x48\x01\xf8\xc3\x01\0\0\0\0\0\0\0"), true);
    /* push %rbx; call inner; pop %rbx; ret; inner: */
    assert_int_equal(run_patched(CODE("\x53\xe8\x02\x00\x00\x00\x5b\xc3" ANSWER "\xc3"), false), 1);
}

TEST(what_is_unsafe_is_refused)
{
    struct arch_patch patch;
    assert_false(plan(CODE("\xc3"), false, 0, &patch));
    assert_false(plan(CODE(PUSHES), false, 1 << 3, &patch));
    /* nop; again: dec %rdi; jne again */
    assert_false(plan(CODE("\x90\x48\xff\xcf\x75\xfb" ANSWER "\xc3"), false, 0, &patch));
    /* add $1,%rdi has changed the argument before mov $7,%eax. */
    assert_false(plan(CODE("\x48\x83\xc7\x01\xb8\x07\x00\x00\x00\xc3"), true, 0, &patch));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alone_the_first_instructions_are_replaced),
        cmocka_unit_test(among_threads_a_later_one_is_and_the_pushes_are_taken_back),
        cmocka_unit_test(short_instructions_need_padding),
        cmocka_unit_test(distances_and_calls_are_kept),
        cmocka_unit_test(what_is_unsafe_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#endif
